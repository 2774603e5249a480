"""Signs that a table is not what its author meant, each with its cause and remedy."""

import re
import unicodedata
from typing import Any

import pandas as pd

SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "vertical bars", ",": "commas"}
UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|")
ARROW_INDEX = re.compile(r"__index_level_\d+__")
# What a saved index is called by read_csv in pandas and in Polars, and in Arrow and Parquet.
INDEXES = ("Unnamed: 0", "", "__index_level_0__")
NUMBER = re.compile(r"[-+−(]?[$€£]?\s*[-−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s*[%$€£)-]?")
DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([ T].*)?")
# In labels of up to this length, such as the genotypes Aa and aa, case has a meaning.
SHORT_CODE = 2
SKIP_TITLE = "If the file has a title above its header, pass skiprows= to read_csv."
FROM_DATES = "Convert it to a number, such as (column - column.min()).dt.days, or drop it."


def refuse_misread(frame: pd.DataFrame) -> None:
    """Refuse a table whose header or separator was misread, whichever columns are used."""
    labels = frame.columns
    if not len(labels):
        return
    if len(labels) == 1 and isinstance(labels[0], str):
        _refuse_single_column(frame, labels[0])
    if len(labels) > 1 and is_unnamed(labels[1]) and is_text(frame.iloc[:, 1]):
        raise ValueError(
            f"The table's header has empty cells ({labels[0]!r}, {labels[1]!r}, ...), so its "
            f"first line does not seem to hold the column names. {SKIP_TITLE}"
        )
    numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.start == 0
    if not numbered and frame.index.name is None and len(frame) and frame.iloc[:, -1].isna().all():
        raise ValueError(
            f"The last column, {labels[-1]!r}, is all missing (NaN) from row 0 on. If the file's "
            "rows end with a separator, every column has shifted by one: pass index_col=False to "
            "read_csv. Otherwise drop that column."
        )


def _refuse_single_column(frame: pd.DataFrame, name: str) -> None:
    # read_csv makes an index of the fields that the header has no names for.
    spilled = not isinstance(frame.index, pd.RangeIndex) and frame.index.names[0] is None
    first = str(frame.iloc[0, 0]) if len(frame) else ""
    if name.startswith("sep="):
        raise ValueError(f"The header is the line {name!r}: pass skiprows=1 and that sep=.")
    for separator, words in SEPARATORS.items():
        if separator in name and (separator in first or (spilled and separator == ";")):
            raise ValueError(
                f"The table has one column, whose name holds {words} ({name[:60]!r}): pass "
                f"sep={separator!r} to read_csv, and decimal=',' if numbers look like 1,5. "
                + SKIP_TITLE
            )
    if is_text(frame.iloc[:, 0]) and (spilled or " " in name):
        raise ValueError(
            f"The table has one column, of text, named {name[:60]!r}. {SKIP_TITLE} If spaces "
            "separate the columns, pass sep=r'\\s+'."
        )


def is_unnamed(label: Any) -> bool:
    return isinstance(label, str) and UNNAMED.fullmatch(label) is not None


def refuse_unnamed(label: Any) -> None:
    if isinstance(label, str) and ARROW_INDEX.fullmatch(label):
        raise ValueError(
            f"Column {label!r} is an index that pandas saved. Drop it, or pass index=False to "
            "to_parquet (preserve_index=False to from_pandas). If it is a predictor, rename it."
        )
    if is_unnamed(label):
        raise ValueError(
            f"Column {label!r} had no name in its file: it is a saved index (pass index_col=0 to "
            "read_csv) or an empty column (drop it). If it is a predictor, rename it."
        )


def is_text(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind not in "OUS":
        return False
    return pd.api.types.infer_dtype(column) in ("string", "bytes", "mixed", "mixed-integer")


def refuse_bad_text(column: pd.Series, name: Any) -> None:
    """Refuse a text column that was meant as numbers or dates, or has stray spaces."""
    _refuse_disguised(column, name)
    _refuse_padded(column, name)


def _refuse_disguised(column: pd.Series, name: Any) -> None:
    """Refuse a text column that mostly holds numbers or dates, or repeats its header."""
    counts = column.value_counts(sort=False)
    texts = {value: str(value).strip() for value in counts.index}
    header = [value for value, text in texts.items() if text == str(name).strip()]
    numbers = [value for value, text in texts.items() if NUMBER.fullmatch(text)]
    dates = [value for value, text in texts.items() if DATE.fullmatch(text)]
    if 2 * counts.loc[dates].sum() > counts.sum():
        raise ValueError(
            f"Column {name!r} holds dates as text, such as {dates[0]!r}. Parse it with "
            f"pandas.to_datetime. {FROM_DATES}"
        )
    if 2 * counts.loc[numbers].sum() <= counts.sum():
        return
    others = column.notna() & ~column.isin(numbers)
    if header:
        cause = f"its header is repeated in row {column.isin(header).argmax()}. Drop that row"
    elif others.any():
        row = int(others.argmax())
        cause = (
            f"row {row} holds {column.iloc[row]!r}. Correct it, drop the row if it is a note or "
            "a total, or pass na_values= to read_csv if it marks a missing value"
        )
    else:
        unread = pd.to_numeric(pd.Series(numbers, dtype=object), errors="coerce").isna()
        example = numbers[int(unread.argmax())]
        cause = (
            f"they are written like {example!r}. Pass decimal=',' to read_csv for decimal commas "
            "or thousands= for thousands separators, or remove any symbols and use "
            "pandas.to_numeric"
        )
    raise ValueError(
        f"Column {name!r} holds numbers as text: {cause}. If they are categories, convert a "
        f"predictor with astype('category'), or write {_insist(name)}."
    )


def _refuse_padded(column: pd.Series, name: Any) -> None:
    """Refuse text with spaces around it, which would split a level or fail a comparison."""
    for value in column.dropna().unique():
        if isinstance(value, str) and value != value.strip():
            raise ValueError(
                f"Column {name!r} has labels with stray spaces, such as {value!r}. Remove them "
                f"with table[{name!r}].str.strip(), or pass skipinitialspace=True to read_csv; to "
                f"keep them, write {_insist(name)}."
            )


def refuse_lookalikes(levels: tuple[Any, ...], name: Any) -> None:
    """Refuse two spellings of one label."""
    seen: dict[str, Any] = {}
    for level in levels:
        key = " ".join(unicodedata.normalize("NFKC", str(level)).split())
        key = "".join(filter(str.isprintable, key))
        key = key.rstrip(".") or key
        if len(key) > SHORT_CODE:
            key = key.casefold()
        first = seen.setdefault(key, level)
        if first is not level:
            raise ValueError(
                f"Column {name!r} has the labels {first!a} and {level!a}, which differ only by "
                "stray spaces, case or spelling. Merge them (str.strip(), str.lower(), "
                f"str.normalize('NFKC')); to keep them apart, rename one or write {_insist(name)}."
            )


def _insist(name: Any) -> str:
    return f"C({name}) in a formula" if str(name).isidentifier() else f"C(`{name}`) in a formula"


def refuse_identifier(column: pd.Series, name: Any) -> None:
    """Refuse text with so many labels that it names rows rather than classing them."""
    levels = column.nunique()
    if levels > max(len(column) / 2, min(len(column) - 1, 5)):
        raise ValueError(
            f"Column {name!r} is text with {levels} different values in {len(column)} rows, like "
            f"an identifier. Leave it out, or write {_insist(name)} to keep each value."
        )
