import socket

import pytest

from firsthand.marking import Marker, RemoteMarker
from firsthand.marking.service import Marking
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.watermark.key import Settings
from support.watermarks import KEY, commands, selected


@pytest.fixture
def marking(tmp_path):
    return Marking(tmp_path.resolve() / "mark.key", KEY, Settings(42))


def drive(marker):
    said = [marker.carrier("read_file", {"path": selected("a{}.py")}), marker.carrier("finish", {})]
    for command in commands(0):
        said.append(marker.rewrite(command))
        marker.record(said[-1])
        said += marker.seals()
    return said + marker.close()


def test_each_remote_marker_says_what_a_local_one_would(marking):
    with marking.serving() as service:
        first, second = RemoteMarker(str(service.socket_path)), RemoteMarker(str(service.socket_path))
        assert drive(first) == drive(second) == drive(Marker(KEY, 42))
    assert not service.folder.exists()


def test_only_the_marker_s_public_methods_can_be_asked_for(marking):
    with marking.serving() as service, socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(service.socket_path))
        with connection.makefile("rwb", buffering=0) as stream:
            for request in (b'["__getattribute__", "_key"]', b"{", b'["rewrite", 1]', b"[]"):
                stream.write(request + b"\n")
                assert stream.readline().startswith(b'{"error"')


def test_a_key_is_refused_only_where_it_would_be_copied_with_the_record(marking, tmp_path):
    marking.check("mini-swe-agent", tmp_path, ["run.traj.json"])
    with pytest.raises(FirsthandError, match="copied into the ledger"):
        marking.check(None, tmp_path, ["**/*"])
    with pytest.raises(FirsthandError, match="adapters for"):
        marking.check("aider", None)


def test_the_key_is_in_no_text_of_a_marking(marking):
    assert KEY.secret.hex() not in marking.declaration
    assert repr(KEY.secret) not in repr(marking)
