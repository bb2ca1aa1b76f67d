import json
import random
import sys
from datetime import UTC, datetime, timedelta

import pytest
from conftest import run, try_recipe

import sluice

MISSING = "Debian lacks it: run tests/python/make-notebook"
pyarrow = pytest.importorskip("pyarrow", reason=MISSING)
polars = pytest.importorskip("polars", reason=MISSING)
duckdb = pytest.importorskip("duckdb", reason=MISSING)
pandas = pytest.importorskip("pandas", reason=MISSING)

FIELDS = ["n", "sum", "open", "items[0].sku"]
START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def orders():
    dice = random.Random(1)
    with sluice.open("orders", tags=["region"], key="who", time="at", partitions=3) as stream:
        stream.append_many(
            {"n": n, "who": f"é{n % 50}", "region": dice.choice("ABC"), "open": n % 3 == 0,
             "at": START + timedelta(seconds=n), "sum": dice.choice([None, n / 4, n]),
             "items": [{"sku": f"s{n}"}][:n % 2], "padding": "x" * 100} for n in range(60_000))
        yield stream


def with_pyarrow(table):
    rows = pyarrow.table(table)
    rows.validate(full=True)
    return rows.to_pylist()


def with_duckdb(table):
    # It asks for the stream more than once.
    twice = duckdb.sql('SELECT count(*) FROM (FROM "table" UNION ALL FROM "table")').fetchone()
    assert twice[0] == 2 * pyarrow.table(table).num_rows
    return pyarrow.table(duckdb.sql('FROM "table"')).to_pylist()


@pytest.mark.parametrize(
    "rows_of", [with_pyarrow, with_duckdb, lambda table: polars.DataFrame(table).to_dicts()])
def test_a_library_gives_the_same_answers_as_the_command(orders, rows_of):
    printed = run("sluice", "read", "orders", "--tag", "region:B", "--where", "n % 7 > 0",
                  "--since", "2026-01-01T01:00Z", "--format", "json")
    expected = []
    for record in map(json.loads, printed.splitlines()):
        body = record["body"]
        expected.append({
            **{part: record[part] for part in ("partition", "offset", "key", "tags", "body")},
            "time": datetime.fromisoformat(record["time"]), "n": body["n"], "sum": body["sum"],
            "open": body["open"],
            "items[0].sku": body["items"][0]["sku"] if body["items"] else None})
    read = orders.read(tags="region:B", where="n % 7 > 0", since=START + timedelta(hours=1))
    rows = [{**row, "body": json.loads(row["body"])} for row in rows_of(read.table(FIELDS))]
    assert len(expected) > 10_000
    assert sorted(rows, key=lambda row: row["n"]) == sorted(expected, key=lambda row: row["n"])


def test_types_can_be_chosen_and_a_misfit_is_an_error(stream):
    stream.append_many([{"n": 1}, {"n": 1.5}])
    assert pyarrow.table(stream.read().table({"n": str}, parts={"body": str})).to_pydict() == {
        "body": ['{"n":1}', '{"n":1.5}'], "n": ["1", "1.5"]}
    with pytest.raises(pyarrow.ArrowInvalid, match="cannot hold 1.5"):
        pyarrow.table(stream.read().table({"n": int}))
    assert pyarrow.table(stream.read(where="n > 2")).num_rows == 0


def test_a_tables_types_stay_as_they_were_first_given(stream):
    stream.append({"n": 1})
    table = stream.read(last=1).table("n", parts=[])
    stream.append({"n": 2.5})
    with pytest.raises(pyarrow.ArrowInvalid, match="cannot hold 2.5"):
        pyarrow.table(table)


def test_a_time_with_no_zone_is_local_everywhere(monkeypatch):
    monkeypatch.setenv("TZ", "EST5")
    assert run(sys.executable, "-c", """
import datetime, pandas, sluice
noon = datetime.datetime(2026, 1, 1, 12)
with sluice.open("events", time="at") as stream:
    stream.append({"at": noon})
    stream.append(pandas.DataFrame({"at": [noon]}))
    print([record.time.hour for record in stream.read(since=pandas.Timestamp(noon))])
""") == "[17, 17]\n"


def test_a_data_frames_rows_are_appended_as_objects():
    frame = pandas.DataFrame({
        "id": ["007", "8"], "sum": [1.5, float("nan")],
        "at": pandas.to_datetime(["2026-03-14T01:00:00.000000001+01:00"] * 2)})
    with sluice.open("events", key="id", time="at") as stream:
        stream.append(frame)
        stream.append(polars.DataFrame({"id": ["9"], "sum": [2.0]}))
        assert [(record.key, record.json()["sum"]) for record in stream.read()] == [
            ("007", 1.5), ("8", None), ("9", 2.0)]
        assert stream.get(0).time_ns == 1773446400_000_000_001


def test_an_exported_read_is_appended_as_records(stream):
    stream.append(sluice.Entry(b"\xff", key="k", tags=["a", "b"], time_ns=1234567891))
    with sluice.open("copy") as copy:
        copy.append(pyarrow.table(stream.read()))
        assert pyarrow.table(copy.read()) == pyarrow.table(stream.read())


def test_the_recipe_prints_what_it_shows():
    try_recipe("A notebook")
