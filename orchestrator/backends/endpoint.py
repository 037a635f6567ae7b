"""Where an API back end sends its calls, and with which key: a vendor's own API, or a server compatible with it."""

import os
import re

from msgspec import Struct

from orchestrator.core.errors import InputError, NotReadyError
from orchestrator.core.workflows import BackendSpec
from orchestrator.project.urls import url_fault

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[a-z_]+")
_KEY = re.compile(r"[ -~]+")


class Vendor(Struct, frozen=True):
    """An API's maker: its SDK's module and client class, and the variables that the SDK reads."""

    sdk: str
    client: str
    runtime: str
    url: str
    url_variable: str
    key_variables: tuple[str, ...]
    headers_variable: str
    # What the SDK adds from the environment to say whose account pays.
    account_headers: tuple[str, ...] = ()
    # Where else, besides `Authorization`, a compatible server may look for its key.
    key_headers: tuple[str, ...] = ()


class Endpoint:
    """The vendor's key and headers go only to the vendor, or to where the user's own `url_variable` points."""

    def __init__(self, vendor: Vendor, spec: BackendSpec) -> None:
        self._vendor = vendor
        self._base_url = spec.base_url
        self.custom = spec.base_url is not None and spec.base_url.rstrip("/") not in (vendor.url, f"{vendor.url}/v1")
        usual = () if self.custom else vendor.key_variables
        self._key_variables = (spec.api_key_env,) if spec.api_key_env else usual

    @property
    def url(self) -> str:
        if self._base_url is not None:
            return self._base_url.rstrip("/")
        return (os.environ.get(self._vendor.url_variable) or self._vendor.url).rstrip("/")

    @property
    def shown(self) -> str:
        """The URL without any password in it."""
        return re.sub(r"//[^/]*@", "//", self.url)

    def key(self) -> str | None:
        """None for a server that needs no key. Raises `InputError` if there is no key that can be sent."""
        for name in self._key_variables:
            if key := os.environ.get(name, "").strip():
                if not _KEY.fullmatch(key):
                    raise NotReadyError(f"{name} holds a line break or a character that no key has. Set it again.")
                return key
        if not self._key_variables:
            return None
        name = self._key_variables[0]
        # What does not look like a variable's name is probably the key, and is not repeated.
        if not _VARIABLE.fullmatch(name):
            raise InputError("api_key_env takes the name of an environment variable, not the key itself.")
        raise NotReadyError(f"no key for {self.shown}: set the environment variable {name}.")

    def withheld_headers(self) -> list[str]:
        """The headers that the SDK would take from the environment, and that this server must not see."""
        if not self.custom:
            return []
        lines = os.environ.get(self._vendor.headers_variable, "").split("\n")
        return [*self._vendor.account_headers, *(line.partition(":")[0].strip() for line in lines if ":" in line)]

    def key_advice(self) -> str:
        if self._key_variables:
            return f"Check {self._key_variables[0]}."
        return "No key was sent: name its variable in api_key_env."

    def check_url(self) -> None:
        if self._base_url is not None and (fault := url_fault(self._base_url, "http://localhost:8080/v1")):
            raise InputError(f"base_url {fault}.")
