"""A story as people write it."""

import pytest

from conformance.config.schema import SourceConfig, StoryConfig
from conformance.errors import InputError
from conformance.interfaces import registry
from conformance.workload.story import MOST_LINES, Story

SOURCES = [SourceConfig(name="orders"), SourceConfig(name="refunds")]
CLEAN = '{"key": "7", "body": {"total": 1.10}}\n{"source": "refunds", "body": "a\u2028b", "headers": {"n": "2"}}\n'


def read(folder, text, sources=SOURCES):
    (folder / "story.jsonl").write_bytes(text.encode())
    return Story.of(StoryConfig(file="story.jsonl"), folder, sources, registry.transport("rabbitmq")).lines


def test_a_body_is_sent_as_it_is_written(tmp_path):
    binary = '{"body_base64": "/wA=", "properties": {"type": "paid", "content_type": "x/y"}}'
    first, second, third = read(tmp_path, CLEAN + binary)
    assert (first.body, first.source, first.content_type) == (b'{"total": 1.10}', None, "application/json")
    assert (second.body.decode(), second.source, second.key) == ("a\u2028b", "refunds", None)
    assert (third.body, third.properties, third.content_type) == (b"\xff\0", {"type": "paid"}, "x/y")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n",
        CLEAN.replace('"key": "7"', '"Key": 7').replace('"2"', "2").replace("body", "BODY"),
        CLEAN.replace('{"key"', '{"source": "orders", "key"').rstrip(),
    ],
)
def test_it_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "one whole JSON object"),
        ("[1]", "one whole JSON object"),
        ('{"order": 7}', 'needs either "body" or "body_base64"'),
        ('{"body": 1, "heders": {}}', "did you mean 'headers'"),
        ('{"body": 1, "source": "refund"}', "did you mean 'refunds'"),
        ('{"body": 1, "properties": {"typ": "a"}}', "did you mean 'type'"),
        ('{"body": 1, "headers": [1]}', "headers should be an object"),
        ('{"body": 1, "key": {}}', "key should be text"),
        ('{"body_base64": "?"}', "is not base64"),
        ('{"body": ' + "[" * 100_000, ""),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_line_is_named_with_the_cause(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"story.jsonl, line 4: .*{cause}"):
        read(tmp_path, f"{CLEAN}\n{line}\n")


@pytest.mark.parametrize("count", [0, MOST_LINES + 1])
def test_an_empty_or_endless_one_is_refused_unparsed(tmp_path, count):
    with pytest.raises(InputError, match=f"has {count} lines, but a story has from 1 to"):
        read(tmp_path, "{\n" * count)
