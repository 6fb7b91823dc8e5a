"""Which field holds the image, the label, the split and the id. Every format is asked here."""

from collections.abc import Iterable, Sequence

from ..base.errors import ConfigError, did_you_mean, listing
from ..columns.labels.cells import are_bits
from ..formats.column_names import LABEL_NAMES, NAMES_IMAGE, PATH_NAMES, PIXEL_NAMES, bare
from ..formats.records import Columns, Field
from ..formats.request import SourceOptions
from .splits.rows import names_splits, split_of_flag

PIXELS_IN_CELLS = "If the cells are the pixels themselves, make an array of them for from_arrays."
_MOST_USUAL_COLUMNS = 60
_ID_NAMES = ("filename", "path", "imageid", "id")
_ITEM_ID_NAMES = ("id", "imageid", "filename", "path", "name", "key")
_SPLIT_NAMES = ("split", "subset", "partition", "set", "phase")
SIDE_NAMES = (  # never taken for the label unless they are asked for
    *(*_SPLIT_NAMES, "", "unnamed0", "indexlevel0", "index", "fold", "kfold", "weight", "group", "patient"),
    *("patientid", "site", "text", "txt", "caption", "url", "key", "width", "height"),
)


class ColumnChooser:
    """Chooses among the fields of one table, container or list of dicts, which `place` names in errors."""

    def __init__(self, fields: Sequence[Field], place: str, wishes: SourceOptions, has_header: bool = True) -> None:
        self._fields = fields
        self._place = place
        self._wishes = wishes
        self._has_header = has_header
        self._names = [bare(field.name) for field in fields]

    def of_records(self) -> Columns:
        image = self._image()
        labels = self._asked_labels()
        split = self._split({image, *labels})
        if not labels and self._wishes.is_labelled:
            labels = self._labels_of_a_table(image, split)
        return Columns(image, labels, split, self._id(image, _ID_NAMES))

    def image_of_items(self) -> int:
        """Finds the image in a user's dicts, which must show it by its name or its suffix."""
        if not self._wishes.image_column and not any(field.holds == "images" for field in self._fields):
            texts = [place for place, field in enumerate(self._fields) if isinstance(field.examples[0], str | list)]
            files = [place for place in texts if _names_image(self._fields[place].examples[0])]
            found = self._by_name([*PIXEL_NAMES, *PATH_NAMES], files or texts) or files
            if not found:
                raise self._refuse("does not show which column has the images", "Name it as image_column.")
            return found[0]
        return self._image()

    def labels_and_id_of_items(self) -> tuple[list[int], int | None]:
        """Finds both among a dict's other keys. It need have no label, and its further numbers stay columns."""
        labels = self._asked_labels()
        if not labels and self._wishes.is_labelled:
            labels = self._usual_label(self._values_other_than(()))
        return labels, self._id(None, _ITEM_ID_NAMES)

    # The image

    def _image(self) -> int:
        if self._wishes.image_column:
            return self._named("image_column", self._wishes.image_column)
        embedded = [place for place, field in enumerate(self._fields) if field.holds == "images"]
        if embedded:
            usual = self._by_name([*PIXEL_NAMES, *PATH_NAMES], embedded)
            if not usual and len(embedded) > 1:
                raise self._refuse("has several columns of images", "Name one as image_column.")
            return (usual or embedded)[0]
        return self._paths()

    def _paths(self) -> int:
        candidates = [place for place in self._values_other_than(()) if not self._is_one_hot(place)]
        usual = self._by_name(PATH_NAMES, candidates)
        files = [place for place in candidates if any(map(_names_image, self._fields[place].examples[:20]))]
        found = [place for place in usual if place in files] or (files if len(files) == 1 else usual)
        if files and not self._has_header:  # a list of an image and then its mask
            found = files
        if found:
            if self._names.count(self._names[found[0]]) > 1 and self._names[found[0]]:
                self._named("image_column", self._fields[found[0]].name)  # which refuses two of one name
            return found[0]
        others = [place for place in candidates if self._names[place] not in (*SIDE_NAMES, *LABEL_NAMES)]
        if files or not others or (self._has_header and len(others) > 2):
            advice = f"Name it as image_column. {PIXELS_IN_CELLS if len(others) > _MOST_USUAL_COLUMNS else ''}"
            raise self._refuse("does not show which column has the images", advice.strip())
        return others[0]

    def _is_one_hot(self, place: int) -> bool:
        """A column of 0 and 1 that repeats a value names no files, whatever it is called."""
        examples = self._fields[place].examples
        return len(set(map(str, examples))) < len(examples) and are_bits(examples)

    # The label

    def _asked_labels(self) -> list[int]:
        wanted = self._wishes.label_column
        if wanted is None or wanted is False or not self._wishes.is_labelled:
            return []
        if isinstance(wanted, str):
            is_one_name = any(field.name == wanted for field in self._fields)
            wanted = [wanted] if is_one_name else wanted.split(",")
        places = [self._named("label_column", name) for name in wanted]
        for place in places:
            if self._fields[place].holds not in ("values", "anything"):
                advice = "Name a column of numbers, text or lists of them. Nothing is ever unpickled."
                raise self._refuse(f"has no labels in {self._fields[place].name!r}", advice)
        return places

    def _labels_of_a_table(self, image: int, split: int | None) -> list[int]:
        candidates = self._values_other_than({image, split})
        if stated := [place for place in candidates if self._fields[place].is_label]:
            return stated[:1]
        if one_hot := self._one_hot_columns(candidates, image):
            return one_hot
        if not self._has_header and image + 1 < len(self._fields):
            return [image + 1]
        if usual := self._usual_label(candidates):
            return usual
        others = [place for place in candidates if self._names[place] not in (*SIDE_NAMES, *PATH_NAMES)]
        if len(others) == 1:
            return others
        if others:
            raise self._refuse("does not show which column has the labels", "Name it, or several, as label_column.")
        advice = "Name it as label_column. For images without labels, pass label_column=False."
        raise self._refuse("has no column of labels", advice)

    def _one_hot_columns(self, candidates: list[int], image: int) -> list[int]:
        """All the columns that could be labels, if there are several and each holds only 0 and 1."""
        bits = [place for place in candidates if are_bits(self._fields[place].examples)]
        others = [place for place in candidates if place not in bits]
        if any(self._names[place] not in (*SIDE_NAMES, *PATH_NAMES) for place in others):
            return []
        classes = [place for place in bits if self._names[place] not in SIDE_NAMES]
        if usual := [place for place in bits if self._names[place] in LABEL_NAMES and self._names[place] != "y"]:
            if len(classes) > 2 and not self._by_name(LABEL_NAMES[:1], usual):
                what = f"may have its label in {self._fields[usual[0]].name!r}, or a class in each column of 0 and 1"
                raise self._refuse(what, "Name that one, or all of them, as label_column.")
            return []
        if self._have_one_each(bits):  # then even `site` or `weight` is a class
            classes = bits
        if len(classes) > 1 and (self._has_header or classes[0] > image):
            return classes
        return []

    def _have_one_each(self, places: list[int]) -> bool:
        rows = zip(*(self._fields[place].examples for place in places), strict=True)
        return all(sum(str(value).strip().lower() in ("1", "1.0", "true") for value in row) == 1 for row in rows)

    def _usual_label(self, candidates: list[int]) -> list[int]:
        called_label = [place for place in candidates if self._names[place] == "label"]
        with_classes = [place for place in candidates if self._fields[place].class_names]
        usual = self._by_name(LABEL_NAMES, candidates)
        found = called_label or [place for place in with_classes if place in usual] or with_classes or usual
        is_coordinate = [self._names[place] for place in found] == ["y"] and self._by_name(["x"], candidates)
        if len(found) > 1 or is_coordinate:
            raise self._refuse("does not show which column has the labels", "Name it, or several, as label_column.")
        return found

    # The split and the id

    def _split(self, taken: set[int]) -> int | None:
        wanted = self._wishes.split_column
        if wanted is not None:
            if wanted is False:
                return None
            return self._named("split_column", wanted)
        candidates = [place for place in self._values_other_than(taken) if self._names[place] not in LABEL_NAMES]
        by_values = [place for place in candidates if names_splits(self._fields[place].examples)]
        by_name = self._by_name(_SPLIT_NAMES, candidates)
        found = [place for place in by_name if place in by_values][:1] or by_values + self._flags(candidates)
        if len(found) > 1:
            names = listing(repr(self._fields[place].name) for place in found)
            raise self._refuse(f"could be split by {names}", "Name one as split_column, or pass False for neither.")
        return next(iter(found or [place for place in by_name if not self._is_one_hot_class(place)]), None)

    def _flags(self, candidates: list[int]) -> list[int]:
        """The columns that flag a split, as fastai's `is_valid` does."""
        flags = [
            place
            for place in candidates
            if split_of_flag(self._fields[place].name) and are_bits(self._fields[place].examples)
        ]
        # Among a column for each class, `train` is a vehicle.
        return [place for place in flags if self._names[place].startswith("is") or not self._is_one_hot_class(place)]

    def _is_one_hot_class(self, place: int) -> bool:
        bits = [other for other, field in enumerate(self._fields) if are_bits(field.examples)]
        return place in bits and len(bits) > 1 and not self._by_name(LABEL_NAMES[:1], range(len(self._fields)))

    def _id(self, image: int | None, usual: Sequence[str]) -> int | None:
        candidates = [
            place
            for place in self._values_other_than({image})
            if all(isinstance(value, str | int | None) for value in self._fields[place].examples)
        ]
        inner_path = [] if image is None else [f"{self._names[image]}path"]
        found = self._by_name([*usual, *inner_path], candidates)
        return found[0] if found else None

    # Finding fields

    def _values_other_than(self, taken: Iterable[int | None]) -> list[int]:
        return [place for place, field in enumerate(self._fields) if field.holds == "values" and place not in taken]

    def _by_name(self, names: Iterable[str], places: Iterable[int]) -> list[int]:
        """Those that have one of the names, in the names' order."""
        candidates = list(places)
        return [place for name in dict.fromkeys(names) for place in candidates if self._names[place] == name]

    def _named(self, argument: str, wanted: str) -> int:
        for spell in (str, bare):
            places = [place for place, field in enumerate(self._fields) if spell(field.name) == spell(str(wanted))]
            if len(places) > 1:
                raise self._refuse(f"has {len(places)} columns called {wanted!r}", "Rename all but one.")
            if places:
                return places[0]
        advice = f"Name one of them.{did_you_mean(str(wanted), [field.name for field in self._fields])}"
        raise self._refuse(f"has no {argument}={wanted!r}", advice)

    def _refuse(self, what: str, advice: str) -> ConfigError:
        names = listing((repr(field.name) for field in self._fields), 12)
        return ConfigError(f"{self._place} {what} (its columns: {names}). {advice}")


def _names_image(value: object) -> bool:
    return isinstance(value, str) and NAMES_IMAGE.search(value) is not None
