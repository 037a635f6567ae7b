"""What is known about runtimes and models, as values. `project.catalog` reads them from the `catalog` folder."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from orchestrator.core.tasks import Effort, Tier
from orchestrator.routing.ids import bare_id
from orchestrator.routing.tiers import TIERS


class Model(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`efforts` is empty for a model that takes none, and None when they are not known."""

    provider: str | None = None
    tier: Tier | None = None
    efforts: Sequence[Effort] | None = None
    default_effort: Effort | None = None

    def accepts(self, effort: Effort) -> bool:
        return self.efforts is None or effort in self.efforts


class Entry(Struct, frozen=True, forbid_unknown_fields=True):
    """What an alias means on one runtime."""

    model: str | None = None
    reasoning_effort: Effort | None = None


class Runtime(Struct, frozen=True, forbid_unknown_fields=True):
    """`provider` is set when the runtime serves only that vendor's models."""

    aliases: Mapping[str, Entry] = {}
    backend: str | None = None
    provider: str | None = None


class Catalog(Struct, frozen=True, forbid_unknown_fields=True):
    """`tiers` gives each tier's alias, and `defaults` each profile's alias for an agent that has no tier."""

    tiers: Mapping[Tier, str]
    defaults: Mapping[str, str]
    runtimes: Mapping[str, Runtime]
    models: Mapping[str, Model]

    @property
    def home(self) -> str:
        """The runtime that the aliases come from, and that a config with no `runtime` means."""
        return next(iter(self.runtimes))

    def runtime(self, name: str | None) -> Runtime:
        return self.runtimes.get(name or "", _NO_RUNTIME)

    def model(self, name: str) -> Model:
        """What is known of an alias or an id, whatever its `prefix/` or date. An empty `Model` if it is unknown."""
        return self.models.get(name.lower()) or self.models.get(bare_id(self.full_id(name)), _NO_MODEL)

    def knows(self, name: str) -> bool:
        return self.model(name) is not _NO_MODEL

    def outranks(self, model: str, other: str) -> bool:
        """Whether both tiers are known, and the first model's is the higher."""
        above, below = self.model(model).tier, self.model(other).tier
        return bool(above and below and TIERS.index(above) > TIERS.index(below))

    def full_id(self, name: str) -> str:
        """What an alias means on the home runtime. Any other name is left as it is."""
        return self.runtime(self.home).aliases.get(name.lower(), Entry()).model or name

    def provider(self, name: str) -> str | None:
        """Whose account pays. A gateway's prefix outranks the vendor of the model behind it."""
        prefix, slash, _ = name.lower().partition("/")
        if slash:
            return self.models.get(name.lower(), _NO_MODEL).provider or prefix or None
        return self.model(name).provider


_NO_RUNTIME = Runtime()
_NO_MODEL = Model()
