"""One step for each earlier format, from its JSON content to that of the next.

A step spells out every value, and imports nothing: it must stay true when the code changes. It
passes on the fields that it does not know, for the loader to refuse.
"""

from typing import Any

type Json = dict[str, Any]


def _model_1(model: Json) -> Json:
    """Format 1 held the whole config, and left to the code what is written out here."""
    config = model.pop("config")
    features, settings = _sift_1(config.pop("features")), config.pop("detect")
    if settings["working_height"] == 1300:  # The default of then, at which 4K got 1080 lines.
        settings["working_height"] = 1080
    if model["namer"]:
        model["namer"] |= {"kind": "small", "window": _window_1(40, 0.0), "confidence": 0.8}
    pipelines = [_finder_1(finder) | {"features": features} for finder in model.pop("finders")]
    moved = {"stats": model.pop("lessons"), "training": config.pop("train")}
    return config | model | moved | {"pipelines": pipelines, "settings": settings}


def _model_2(model: Json) -> Json:
    """Format 2 had no sieves, and a layer that says nothing of one works everywhere."""
    return model


def _finder_1(finder: Json) -> Json:
    del finder["colour"]
    for layout in "fisher", "histogram":
        finder["verifiers"][layout] |= {"neighbourhood": 4.0, "size_ratio": 2.55}
    finder["verifiers"]["ngram"]["spacing"] = 0.4
    gate, votes, refiner = (finder.pop(stage) for stage in ("gate", "votes", "networks"))
    if refiner is None:
        return finder | {"kind": "paper"}
    del finder["salient_patches"]
    proposer = {stage: finder.pop(stage) for stage in ("appearance", "verifiers")}
    proposer |= {"gate": gate | {"flat_cell": 204.8}, "votes": votes | {"agreement": 0.4}}
    refiner |= {"coarse": refiner.pop("scout"), "fine": refiner.pop("judge")}
    refiner |= {"window": _window_1(32, 0.2), "offset_unit": 0.2, "largest_offset": 0.4}
    refiner |= {"floor": -3.5, "agreement": 0.6}
    return finder | {"kind": "cascade", "proposer": proposer, "refiner": refiner}


def _classifier_1(classifier: Json) -> Json:
    settings = classifier.pop("settings")
    sampler = {key: settings[key] for key in ("salient_patches", "spacing")}
    sampler |= {"size": classifier.pop("size"), "features": _sift_1(settings["features"])}
    return classifier | {"sampler": sampler, "training": settings}


def _sift_1(features: Json) -> Json:
    return features | {"kind": "sift", "flat_patch": 4096.0}


def _window_1(size: int, margin: float) -> Json:
    return {"size": size, "margin": margin, "cast_removed": 0.5, "limit": 4.0}


MODEL = (_model_1, _model_2)
CLASSIFIER = (_classifier_1,)
