"""A file that is whole as a zip, but wrong inside, never reaches a kernel."""

import io
import json
import zipfile

import numpy as np
import pytest
from fixtures.format1.inputs import HERE

from tsdetect.errors import TsdetectError
from tsdetect.model.classifier import Classifier
from tsdetect.model.model import Model

FILES = [(Model, "cascade"), (Model, "paper"), (Classifier, "classifier")]


def entries(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def written(path, files, name, value):
    data = io.BytesIO()
    if isinstance(value, dict):
        data.write(json.dumps(value).encode())
    else:
        np.save(data, value)
    with zipfile.ZipFile(path, "w") as file:
        for entry, content in (files | {name: data.getvalue()}).items():
            file.writestr(entry, content)
    return path


def objects(node, key=None):
    """Every JSON object but those whose keys are free."""
    if key != "training" and isinstance(node, dict | list):
        if isinstance(node, dict) and key not in ("floors", "stats", "validation_ap"):
            yield node
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from objects(child, name)


def refused(kind, path, cause="damaged"):
    with pytest.raises(TsdetectError, match=cause) as caught:
        kind.load(path)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("kind", "name"), FILES)
def test_every_array_is_checked(kind, name, tmp_path):
    files = entries(HERE / f"{name}.npz")
    for entry in files.keys() - {"header.json"}:
        array = np.load(io.BytesIO(files[entry]))
        faults = [array[..., :-1], array.astype(np.float64), array[None]]
        if array.dtype.kind == "f":
            faults.append(array * np.nan)
        for fault in faults:
            refused(kind, written(tmp_path / "bad.npz", files, entry, fault))


@pytest.mark.parametrize(("kind", "name"), FILES)
def test_every_index_is_checked(kind, name, tmp_path):
    files = entries(HERE / f"{name}.npz")
    nodes = objects(json.loads(files["header.json"]))
    indices = [n[key] for n in nodes for key in ("selected", "inputs", "slots") if key in n]
    assert indices
    for entry in indices:
        array = np.load(io.BytesIO(files[entry]))
        for limit in np.iinfo(array.dtype).max, -1:
            array.flat[-1] = np.array(limit).astype(array.dtype)
            refused(kind, written(tmp_path / "bad.npz", files, entry, array), "not within")


@pytest.mark.parametrize(("kind", "name"), FILES)
def test_an_unknown_field_is_refused_wherever_it_is(kind, name, tmp_path):
    kind.load(HERE / f"{name}.npz").save(tmp_path / "new.npz")
    files = entries(tmp_path / "new.npz")
    header = json.loads(files["header.json"])
    for node in objects(header["content"]):
        node["extra"] = 1
        refused(kind, written(tmp_path / "bad.npz", files, "header.json", header), "unknown field")
        del node["extra"]


@pytest.mark.parametrize(("kind", "name"), FILES)
def test_a_newer_format_gets_one_line(kind, name, tmp_path):
    files = entries(HERE / f"{name}.npz")
    header = json.loads(files["header.json"]) | {"format": 99, "more": 1}
    refused(kind, written(tmp_path / "new.npz", files, "header.json", header), "99 is newer")
