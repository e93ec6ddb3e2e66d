from tonewise.runtime.utils.checksum import read_verified_bytes, write_with_checksum


def test_detects_every_flipped_byte_and_truncation(tmp_path):
    path = tmp_path / "cached"
    assert read_verified_bytes(path) is None
    with write_with_checksum(path) as temporary_path:
        temporary_path.write_bytes(b"content")
    assert read_verified_bytes(path) == b"content"
    stored = path.read_bytes()
    for index in range(len(stored)):
        for corrupt in (stored[:index], stored[:index] + bytes([stored[index] ^ 1]) + stored[index + 1 :]):
            path.write_bytes(corrupt)
            assert read_verified_bytes(path) is None
