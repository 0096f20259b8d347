"""Remove metadata from an image file without re-encoding its pixels.

Each format has an allowlist of the blocks that affect rendering. All other blocks and any trailing data are dropped, so
a file that has neither is returned unchanged.
"""

import re
from collections.abc import Iterator

_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
"""Matches neither byte stuffing nor a marker without a length, except the end of the image."""
_JPEG_END, _JPEG_SCAN = 0xD9, 0xDA
_JPEG_JFIF, _JPEG_ICC, _JPEG_ADOBE = 0xE0, 0xE2, 0xEE
_JPEG_HEADER_BYTES = 12
"""The payload of a JFIF segment before its thumbnail, and the whole payload of an Adobe segment."""

PNG_COLOUR_CHUNKS = frozenset({b"gAMA", b"cHRM", b"sRGB", b"cICP"})
_PNG_CHUNKS = PNG_COLOUR_CHUNKS | {
    *(b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS"),
    *(b"iCCP", b"sBIT", b"mDCV", b"cLLI", b"bKGD", b"pHYs"),
    *(b"acTL", b"fcTL", b"fdAT"),
}
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

_WEBP_CHUNKS = frozenset({b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP"})
_WEBP_FRAME_CHUNKS = frozenset({b"VP8 ", b"VP8L", b"ALPH"})
_WEBP_METADATA_FLAGS = 0b1100
_WEBP_FRAME_HEADER_BYTES = 16

_GIF_IMAGE, _GIF_EXTENSION, _GIF_TRAILER = b",", b"!", b";"
_GIF_EXTENSIONS = (b"!\xf9", b"!\xff\x0bNETSCAPE2.0", b"!\xff\x0bANIMEXTS1.0", b"!\xff\x0bICCRGBG1012")


def strip_metadata(data: bytes) -> bytes:
    """Return the JPEG, PNG, WebP or GIF file `data` without metadata. A malformed file may raise IndexError."""
    if data.startswith(b"\xff\xd8"):
        return b"".join(_filter_jpeg_segments(data))
    if data.startswith(_PNG_SIGNATURE):
        return _PNG_SIGNATURE + b"".join(chunk for name, chunk in split_png_chunks(data) if name in _PNG_CHUNKS)
    if data.startswith(b"RIFF"):
        end = 8 + int.from_bytes(data[4:8], "little")
        return _encode_riff_chunk(b"RIFF", data[8:12] + b"".join(_filter_webp_chunks(data[12:end], _WEBP_CHUNKS)))
    if data.startswith(b"GIF"):
        return b"".join(_filter_gif_blocks(data))
    raise ValueError("data has no JPEG, PNG, WebP or GIF signature")


def _filter_jpeg_segments(data: bytes) -> Iterator[bytes]:
    yield data[:2]
    offset, in_scan = 2, False
    while match := _JPEG_MARKER.search(data, offset):
        if in_scan:
            yield data[offset : match.start()]
        marker = match[0][1]
        if marker == _JPEG_END:
            yield match[0]
            return
        offset = match.end() + int.from_bytes(data[match.end() : match.end() + 2])
        payload = _filter_jpeg_payload(marker, data[match.end() + 2 : offset])
        if payload is not None:
            yield match[0] + (len(payload) + 2).to_bytes(2) + payload
        in_scan = marker == _JPEG_SCAN
    if in_scan:
        yield data[offset:]


def _filter_jpeg_payload(marker: int, payload: bytes) -> bytes | None:
    """Return the part of a segment's `payload` that affects rendering, or None to drop the segment."""
    if marker < _JPEG_JFIF:
        return payload
    if marker == _JPEG_JFIF and payload.startswith(b"JFIF\0"):
        return payload[:_JPEG_HEADER_BYTES] + b"\0\0"  # A thumbnail of 0x0 pixels.
    if marker == _JPEG_ICC and payload.startswith(b"ICC_PROFILE\0"):
        return payload
    if marker == _JPEG_ADOBE and payload.startswith(b"Adobe"):
        return payload[:_JPEG_HEADER_BYTES]
    return None


def split_png_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and the encoded bytes of each chunk of the PNG file `data`, up to IEND."""
    offset, name = len(_PNG_SIGNATURE), b""
    while offset < len(data) and name != b"IEND":
        name = data[offset + 4 : offset + 8]
        end = offset + 12 + int.from_bytes(data[offset : offset + 4])
        yield name, data[offset:end]
        offset = end


def _filter_webp_chunks(data: bytes, allowed_names: frozenset[bytes]) -> Iterator[bytes]:
    offset = 0
    while offset < len(data):
        name = data[offset : offset + 4]
        size = int.from_bytes(data[offset + 4 : offset + 8], "little")
        payload = data[offset + 8 : offset + 8 + size]
        offset += 8 + size + size % 2
        if name not in allowed_names:
            continue
        if len(payload) < size:
            raise ValueError(f"the WebP chunk {name!r} is truncated")
        if name == b"VP8X":
            payload = bytes([payload[0] & ~_WEBP_METADATA_FLAGS]) + payload[1:]
        if name == b"ANMF":
            frame_chunks = _filter_webp_chunks(payload[_WEBP_FRAME_HEADER_BYTES:], _WEBP_FRAME_CHUNKS)
            payload = payload[:_WEBP_FRAME_HEADER_BYTES] + b"".join(frame_chunks)
        yield _encode_riff_chunk(name, payload)


def _encode_riff_chunk(name: bytes, payload: bytes) -> bytes:
    return name + len(payload).to_bytes(4, "little") + payload + b"\0" * (len(payload) % 2)


def _filter_gif_blocks(data: bytes) -> Iterator[bytes]:
    offset = 13 + _get_gif_palette_size(data[10])
    yield data[:offset]
    while offset < len(data):
        start, introducer = offset, data[offset : offset + 1]
        if introducer == _GIF_TRAILER:
            yield introducer
            return
        if introducer == _GIF_IMAGE:
            offset = _skip_gif_sub_blocks(data, offset + 11 + _get_gif_palette_size(data[offset + 9]))
            yield data[start:offset]
        elif introducer == _GIF_EXTENSION:
            offset = _skip_gif_sub_blocks(data, offset + 2)
            if data.startswith(_GIF_EXTENSIONS, start):
                yield data[start:offset]
        else:
            offset += 1


def _get_gif_palette_size(flags: int) -> int:
    """Return the size in bytes of the colour table that a descriptor's `flags` announce."""
    return 3 << ((flags & 0b111) + 1) if flags & 0x80 else 0


def _skip_gif_sub_blocks(data: bytes, offset: int) -> int:
    while data[offset]:
        offset += data[offset] + 1
    return offset + 1
