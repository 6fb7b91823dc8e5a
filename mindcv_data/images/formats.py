"""Image types, by a file's extension and by its first bytes."""

import re

IMAGE_SUFFIXES = frozenset(
    {
        *("jpg", "jpeg", "jpe", "jfif", "mpo"),
        *("png", "apng", "webp", "avif", "gif", "bmp", "dib", "tif", "tiff"),
        *("pbm", "pgm", "pnm", "ppm"),
        *("jp2", "jpf", "jpx", "j2c", "j2k"),
    }
)
UNREADABLE_SUFFIXES = frozenset(
    {
        *("heic", "heif", "hif", "jxl", "jxr", "qoi"),
        *("dcm", "dicom", "fits", "exr", "hdr", "pfm"),
        *("dds", "ico", "pcx", "psd", "svg", "tga"),
        *("arw", "cr2", "cr3", "dng", "nef", "orf", "pef", "raf", "raw", "rw2", "srw"),  # camera raw
    }
)

READABLE_FORMATS = ("JPEG", "PNG", "WebP", "AVIF", "GIF", "BMP", "TIFF", "PNM", "JPEG 2000")

# The first match counts: a CR2 is also a TIFF, and an AVIF also has HEIF's brands.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WebP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(?:....)*?avi[fs]",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "DIB": rb"(?:\x0c\0\0\0.{4}|[\x28\x6c\x7c]\0\0\0.{8})\x01\0[\x01\x04\x08\x10\x18\x20]\0",
    "camera raw": rb"II\*\0....CR\x02|IIR[OS]\x08\0|IIU\0|FUJIFILMCCD-RAW|....ftypcrx ",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "PNM": rb"P[1-6]\s+[#\d]",
    "JPEG 2000": rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51",
    "HEIC": rb"....ftyp(?:hei[cmsx]|hev[cx]|m[is]f1)",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n",
    "JPEG XR": rb"II\xbc\x01",
    "QOI": rb"qoif",
    "DICOM": rb".{128}DICM",
    "FITS": rb"SIMPLE  =",
    "OpenEXR": rb"v/1\x01",
    "Radiance HDR": rb"#\?(?:RADIANCE|RGBE)",
    "PFM": rb"P[Ff]\s+\d",
    "DDS": rb"DDS \x7c\0\0\0",
    "ICO": rb"\0\0\x01\0[^\0]\0...\0[\0\x01]\0",
    "Photoshop": rb"8BPS\0[\x01\x02]",
    "SVG": rb"<svg\s|<\?xml.*<svg\s",
}
_PATTERNS = {name: re.compile(signature, re.DOTALL) for name, signature in _SIGNATURES.items()}
_SIGNATURE_BYTES = 256


def format_of(start: bytes | memoryview) -> str | None:
    """The type of the image whose file starts so, whether we can read it or not. None if it is no known image."""
    for name, pattern in _PATTERNS.items():
        if pattern.match(start, 0, _SIGNATURE_BYTES):
            return name
    return None


def looks_like_image(start: bytes) -> bool:
    """Whether a file's first 32 bytes are those of an image, including types that we cannot read."""
    return format_of(start) is not None
