"""What a column's name suggests about its role."""

import re

_ROW_INDEX_NAMES = {
    *("", "idx", "row", "rowid", "rownames", "row number"),
    *("unnamed 0", "level 0", "index level 0"),
}
_ID_WORDS = {"id", "uuid", "guid", "sku", "isbn"}
# These also name measurements: a musical key, nitric oxide, a reference price, an index of prices.
_AMBIGUOUS_ID_WORDS = {"key", "ref", "reference", "serial", "no", "nr", "number", "code", "index"}
_SUBJECT_WORDS = {
    *("subject", "subj", "patient", "participant", "person", "respondent", "individual"),
    *("customer", "client", "user", "member", "employee", "speaker", "account"),
}
_RECORD_WORDS = {"order", "item", "product", "record", "transaction", "passenger", "case", "sample"}
_QUANTITY_WORDS = {
    *("year", "yr", "month", "week", "day", "date", "time", "timestamp", "age", "dose", "size"),
    *("price", "cost", "revenue", "sales", "income", "salary", "amount", "value", "total"),
    *("count", "population", "area", "volume", "weight", "distance", "score", "rank"),
    *("length", "height", "mileage", "miles", "km", "sqft", "seconds", "bytes", "views"),
}
LATITUDE_WORDS = {"lat", "latitude"}
LONGITUDE_WORDS = {"lon", "lng", "long", "longitude"}


def split_words(name: str) -> list[str]:
    """Return the lowercase words of a snake_case, camelCase or spaced name."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_id_name(name: str) -> bool:
    """Return whether `name` can only be that of an identifier or a row index."""
    words = split_words(name)
    if " ".join(words) in _ROW_INDEX_NAMES or words[-1] in _ID_WORDS or words[0] == "id":
        return True
    stem = re.sub(r"(id|no|nr|num|number)$", "", "".join(words))
    return stem != "".join(words) and stem in _SUBJECT_WORDS | _RECORD_WORDS


def is_possible_id_name(name: str) -> bool:
    """Return whether `name` ends in a word that identifiers and measurements share."""
    return not _AMBIGUOUS_ID_WORDS.isdisjoint(split_words(name)[-1:])


def is_subject_name(name: str) -> bool:
    """Return whether `name` is that of an identifier or of a kind of person."""
    return is_id_name(name) or "".join(split_words(name)) in _SUBJECT_WORDS


def is_quantity_name(name: str) -> bool:
    """Return whether `name` contains a word such as "price" or "year"."""
    return not _QUANTITY_WORDS.isdisjoint(split_words(name))
