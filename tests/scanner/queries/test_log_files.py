import gzip

from tests.support.cli import closurescan_cli


def test_a_log_whose_compressed_data_is_damaged_is_refused(tmp_path):
    header = gzip.compress(b"")[:10]
    (tmp_path / "log.gz").write_bytes(header + b"\xff" * 20)
    closurescan_cli("explain", tmp_path / "log.gz").assert_refused("cannot read")
