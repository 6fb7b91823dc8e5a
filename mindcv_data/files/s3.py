"""s3fs's options for an `s3://` or `obs://` root, and the meaning of its errors."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from ..base.errors import ConfigError
from . import http
from .http import FetchError

SCHEMES = ("s3", "s3a", "obs")
# Huawei's OBS and Alibaba's OSS want the bucket in the host name, not in the path.
_VIRTUAL_HOSTED = re.compile(r"\.(myhuaweicloud\.(com|cn|eu)|myhwclouds\.com|aliyuncs\.com)\.?$")
_PLAIN_CODES = ("NoSuchKey", "AccessDenied", "403", "404")  # these say no more than the status does
_PASSING_CODES = ("RequestTimeout", "SlowDown")


def s3fs_options(scheme: str, bucket: str, given: Mapping[str, Any]) -> dict[str, Any]:
    import fsspec

    options = {**fsspec.config.conf.get("s3a", {}), **fsspec.config.conf.get("s3", {}), **given}
    client = dict(options.get("client_kwargs") or {})
    config = dict(options.get("config_kwargs") or {})
    spelt = [*_endpoints(given), *_endpoints(options)]
    endpoint = str(next(filter(None, spelt), None) or _configured_endpoint(options) or "").strip()
    if endpoint:
        if "://" not in endpoint:
            endpoint = f"{'https' if client.get('use_ssl', options.get('use_ssl', True)) else 'http'}://{endpoint}"
        host = urlsplit(endpoint).hostname or ""
        is_domain = re.search(r"\.[a-z]", host)  # an IP address or a bare name has no subdomains
        if (_VIRTUAL_HOSTED.search(host) or scheme == "obs") and is_domain:
            config["s3"] = {"addressing_style": "virtual", **config.get("s3", {})}
            if config["s3"]["addressing_style"] == "virtual":  # the consoles also show the bucket's own address
                endpoint = re.sub(rf"://{re.escape(bucket)}\.(?=obs|oss)", "://", endpoint)
    elif scheme == "obs":
        raise ConfigError(
            "obs:// needs an endpoint. Give storage_options={'endpoint_url': 'obs.<region>.myhuaweicloud.com'}, or set "
            "AWS_ENDPOINT_URL."
        )
    client.pop("endpoint_url", None)
    options.pop("endpoint", None)
    # Retries are ours alone.
    ours = {"retries": {"total_max_attempts": 1}} | dict.fromkeys(
        ("connect_timeout", "read_timeout"), http.TIMEOUT_SECONDS
    )
    return options | {"endpoint_url": endpoint or None, "client_kwargs": client, "config_kwargs": ours | config}


def _endpoints(options: Mapping[str, Any]) -> list[str | None]:
    return [
        options.get("endpoint_url"),
        options.get("endpoint"),
        (options.get("client_kwargs") or {}).get("endpoint_url"),
    ]


def _configured_endpoint(options: Mapping[str, Any]) -> str | None:
    """What the AWS variables or configuration file say."""
    from botocore.configprovider import ConfiguredEndpointProvider  # type: ignore[import-untyped]
    from botocore.session import Session  # type: ignore[import-untyped]

    session = options.get("session") or Session(profile=options.get("profile"))
    if session.get_config_variable("ignore_configured_endpoint_urls"):
        return None
    return ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide()


def status_error(error: BaseException) -> FetchError | None:
    """The server's answer as it would count over HTTP, if the error holds one."""
    for cause in http.causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, Mapping) and (status := response.get("ResponseMetadata", {}).get("HTTPStatusCode")):
            code = str(response.get("Error", {}).get("Code", ""))
            plain = http.status_error(
                status, response["ResponseMetadata"].get("HTTPHeaders", {}).get("retry-after", "")
            )
            if code in _PLAIN_CODES or code.isdecimal() or not code.isalnum():
                return plain
            # Any other 403, such as InvalidAccessKeyId, says nothing about the file.
            again = plain.again or code in _PASSING_CODES
            return FetchError(f"{plain} {code}", again=again, absent=status == 404, pause=plain.pause)
    return None
