"""A study's store and hypotheses as CSV files, for its notebook and for downloads."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, Any
from zipfile import ZipFile

from django.http import StreamingHttpResponse

from runs.reports.export import build_zip_response
from runs.studies import hypotheses, store
from runs.studies.models import Study
from runsite.lib.csv.export import write_csv

BATCH_SIZE = 5000
HYPOTHESIS_FIELDS = ("statement", "criterion", "prediction")
VERDICT_FIELDS = ("verdict", "belief", "evidence", "retracts", "claimed", "ruling", "note")


def write_tables(
    study: Study, open_file: Callable[[str], AbstractContextManager[IO[bytes]]], *, escape_formulas: bool = True
) -> None:
    """Write each table to `open_file(name)`. Only the notebook gets values without `escape_formulas`."""
    for name, iter_rows in (("store.csv", _iter_store_rows), ("hypotheses.csv", _iter_verdict_rows)):
        with open_file(name) as file, io.TextIOWrapper(file, "utf-8", newline="") as text_file:
            write_csv(text_file, iter_rows(study), escape_formulas=escape_formulas)


def build_tables_response(study: Study) -> StreamingHttpResponse:
    def write_archive(archive: ZipFile) -> None:
        write_tables(study, lambda name: archive.open(name, "w", force_zip64=True))

    return build_zip_response(f"{study}-tables", write_archive)


def _iter_store_rows(study: Study) -> Iterator[list[Any]]:
    """Yield the header and the first `study.rows` rows. They are read in batches, so no transaction stays open."""
    columns = store.list_columns(study)
    yield [column.label for column in columns]
    for start in range(0, study.rows, BATCH_SIZE):
        for row in store.list_rows(study).filter(number__gt=start, number__lte=min(start + BATCH_SIZE, study.rows)):
            yield [column.get_value(row) for column in columns]


def _iter_verdict_rows(study: Study) -> Iterator[list[Any]]:
    yield ["hypothesis", *HYPOTHESIS_FIELDS, *VERDICT_FIELDS, "delegations"]
    for hypothesis in hypotheses.list_hypotheses(study):
        hypothesis_values = [getattr(hypothesis, name) for name in HYPOTHESIS_FIELDS]
        for entry in hypothesis.entries:
            verdict_values = [getattr(entry, name) for name in VERDICT_FIELDS]
            yield [str(hypothesis), *hypothesis_values, *verdict_values, " ".join(entry.delegations)]
