import os
import shutil
import socket

import pytest

from support.servers import make_certificate


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Every host name leads to 127.0.0.1, without a name server or a proxy."""
    import aiohttp

    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **options: resolve("127.0.0.1", *rest, **options))
    monkeypatch.setattr(aiohttp.connector, "DefaultResolver", aiohttp.ThreadedResolver)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl on PATH")
    return make_certificate(tmp_path_factory.mktemp("tls"), "*.obs.cn-north-4.myhuaweicloud.com")
