"""Version 1 of the records that live on users' clusters. Every later release must read these very texts."""

import json
from datetime import UTC, datetime

import pytest

from certshift.cluster.leases import ClientRecord
from certshift.cluster.rotation import FilesRecord
from certshift.errors import ClusterError
from certshift.etcd.record import EtcdRecord, Pause
from certshift.pki.ca_model import CaRecord, Generation
from certshift.planning.targets import AppliedSpec
from certshift.valkey.record import Loadout, TlsRecord

NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)
STORED = {
    "certshift.io/valkey-tls": (
        '{"version":1,"stack":"certshift.prod","generation":2,"secrets":{"server":"cache-tls"},"ownsReload":true,'
        '"loaded":{"chains":["LEAF"],"roots":"ROOT"},"writtenAt":"2026-01-02T12:00:00Z"}',
        TlsRecord(
            stack="certshift.prod",
            generation=2,
            secrets={"server": "cache-tls"},
            owns_reload=True,
            loaded=Loadout(chains=("LEAF",), roots="ROOT"),
            written_at=NOON,
        ),
    ),
    "certshift.io/etcd": (
        '{"version":1,"rollout":"0a1b2c3d","serial":"7f","since":"2026-01-02T12:00:00Z","renewed":true,'
        '"rollAsked":true,"rollFinished":false,"pause":{"stack":"certshift.prod","addedSkip":true}}',
        EtcdRecord(
            rollout="0a1b2c3d",
            serial="7f",
            since=NOON,
            renewed=True,
            roll_asked=True,
            pause=Pause(stack="certshift.prod", added_skip=True),
        ),
    ),
    "certshift.io/private-ca": (
        '{"version":1,"phase":"move","new":{"root":1,"intermediate":3},"old":{"root":2,"intermediate":1},'
        '"returning":true}',
        CaRecord(
            phase="move", new=Generation(root=1, intermediate=3), old=Generation(root=2, intermediate=1), returning=True
        ),
    ),
    "certshift.io/loaded": (
        '{"version":1,"leaf":"aa","roots":["bb","cc"]}',
        ClientRecord(leaf="aa", roots=("bb", "cc")),
    ),
    "certshift.io/files-since": (
        '{"version":1,"digest":"0a1b2c3d","since":"2026-01-02T12:00:00Z"}',
        FilesRecord(digest="0a1b2c3d", since=NOON),
    ),
    "certshift.io/applied-spec": ('{"version":1,"spec":{"shards":1}}', AppliedSpec(spec={"shards": 1})),
}


def annotated(annotation, text):
    return {"kind": "Thing", "metadata": {"namespace": "prod", "name": "one", "annotations": {annotation: text}}}


@pytest.mark.parametrize("annotation", STORED)
def test_version_1_is_read_and_written_as_it_always_was(annotation):
    text, record = STORED[annotation]
    assert type(record).read(annotated(annotation, text)) == record
    assert record.annotations() == {annotation: text}


@pytest.mark.parametrize("annotation", STORED)
def test_a_newer_or_damaged_record_is_an_error_that_names_the_object(annotation):
    text, record = STORED[annotation]
    for unreadable in (json.dumps(json.loads(text) | {"version": 2}), text[:-1]):
        with pytest.raises(ClusterError, match=f"{annotation} on Thing prod/one"):
            type(record).read(annotated(annotation, unreadable))
