"""Fields that are worked out when first read, since most callers never read them."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Generic, Self, TypeVar, overload

T = TypeVar("T")
Makers = Mapping[str, Callable[[], Any]]


class deferred(Generic[T]):
    """A cached field. Its value comes from the object's maker of that name, else from the method.

    Unlike `functools.cached_property` on Python 3.11, it takes no lock that threads would share.
    """

    def __init__(self, default: Callable[[Any], T]) -> None:
        self.default, self.name, self.__doc__ = default, default.__name__, default.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: "Deferring", owner: type) -> T: ...
    def __get__(self, instance: "Deferring | None", owner: type) -> "T | Self":
        if instance is None:
            return self
        maker = instance._makers.get(self.name)
        value: T = self.default(instance) if maker is None else maker()
        instance.__dict__[self.name] = value
        return value


class Deferring:
    """A value with deferred fields. A maker must not refer to its own object: the cycle would
    keep the batch's buffers from being recycled until the garbage collector runs."""

    _makers: Makers = MappingProxyType({})

    @classmethod
    def assemble(cls, makers: Makers, /, **fields: Any) -> Self:
        """Make one from fields that are known to be right, with no checks."""
        value = object.__new__(cls)
        fields["_makers"] = makers
        value.__dict__ = fields
        return value

    def replace(self, makers: Makers | None = None, /, **fields: Any) -> Self:
        """A shallow copy with other fields or makers, with no checks."""
        makers = makers or {}
        kept = {name: value for name, value in self.__dict__.items() if name not in makers}
        return self.assemble({**self._makers, **makers}, **{**kept, **fields})

    def __getstate__(self) -> dict[str, Any]:
        for name in self._makers:
            getattr(self, name)
        return {**self.__dict__, "_makers": {}}
