"""What a sign's country says of its name: which shapes, speeds and units are posted there."""

import re
from copy import replace

from tsdetect.geo.places import MPH_COUNTRIES
from tsdetect.results import Guess
from tsdetect.stages.naming.reading import MEASURES, SPEED, kind_of
from tsdetect.tracking.signs import Sign

UNUSUAL = 0.05  # The odds of a sign that its country is not known to post.
CONFIDENCE = 0.85
# Warnings are triangles in the first, and diamonds in the second. Of the rest, nothing is assumed.
TRIANGLES = """AD AL AT BA BE BG BY CH CY CZ DE DK EE ES FI FR GB GR HR HU IS IT LI LT LU LV MD ME
    MK MT NL NO PL PT RO RS RU SE SI SK SM TR UA CN HK IN KR TW VN IL MA ZA"""
DIAMONDS = "US CA MX BR CL CO PE EC UY AU NZ JP IE TH MY ID"
# In a red ring, these give an order in Latin America. Elsewhere they are a misread prohibition.
ORDER = re.compile("regulatory--(turn|keep|go|pass|roundabout)")
FASTEST_MPH = 85


def localised(sign: Sign, country: str | None) -> Sign:
    """The sign, with its guesses weighed by what is usual in that country (an ISO code)."""
    if country is None:
        return sign
    odds = [(guess.chance * _prior(guess, country), guess) for guess in sign.guesses]
    total = 1 + sum(weight - guess.chance for weight, guess in odds)
    own = [guess for guess in sign.guesses if guess.name == sign.name]
    if total < 1 and (not sign.name or any(_prior(guess, country) < 1 for guess in own)):
        best = max(odds, key=lambda pair: pair[0])[1]
        if sum(weight for weight, guess in odds if guess.name == best.name) < CONFIDENCE * total:
            sign = replace(sign, name=None, value=None, unit=None)
        elif best.name != sign.name:
            sign = replace(sign, name=best.name, value=best.value, unit=best.unit)
    # From afar, Canada's MAXIMUM and America's SPEED LIMIT look alike.
    if sign.unit == ("km/h" if country in MPH_COUNTRIES else "mph"):
        sign = replace(sign, unit=None)
    return sign


def _prior(guess: Guess, country: str) -> float:
    if country in TRIANGLES:
        is_foreign = guess.family == "diamond" or guess.unit == "mph"
        is_foreign |= guess.family == "prohibitory" and bool(ORDER.match(guess.name))
    else:
        is_foreign = country in DIAMONDS and guess.family == "danger"
    if guess.value and MEASURES.get(kind_of(guess.name)) == SPEED:
        is_foreign |= country in MPH_COUNTRIES and guess.value > FASTEST_MPH
        is_foreign |= country in TRIANGLES and guess.value > 50 and guess.value % 10 > 0
    return UNUSUAL if is_foreign else 1.0
