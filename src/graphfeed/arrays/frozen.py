"""Immutable values, some of whose fields are worked out only when they are first read.

Most callers never read a batch's edge ids, masks or keys, so a constructor takes a function in
place of such a field. What was read before never changes a result: a copy keeps the fields that
its original was given, and works out the rest afresh.
"""

from collections.abc import Callable, Mapping
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    NoReturn,
    Self,
    TypeAlias,
    TypeVar,
    overload,
)

T = TypeVar("T")
K = TypeVar("K")

# A value, or a function that gives it. The function must not refer to the object that it is for:
# that cycle would keep a batch's buffers from being recycled until the garbage collector runs.
Lazy: TypeAlias = T | Callable[[], T]
# Gives any lazy field by its name, or None to leave the field to its default.
Derive: TypeAlias = Callable[[str], Any]

new_object = object.__new__
set_field = object.__setattr__  # for constructors alone


class FrozenDict(dict[K, T]):
    """A dict that cannot be changed."""

    __slots__ = ()

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("a graph cannot be changed; with_columns and with_edges give a new one")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


class Once(Generic[T]):
    """A lazy value that several objects share: the function is called for the first of them."""

    __slots__ = ("_function", "_value")
    _value: T

    def __init__(self, function: Callable[[], T]) -> None:
        self._function: Callable[[], T] | None = function

    def __call__(self) -> T:
        if (function := self._function) is not None:
            self._value = function()
            self._function = None
        return self._value


class cached(Generic[T]):
    """A field that a method works out from the others, once.

    Unlike `functools.cached_property` on Python 3.11, it takes no lock that threads would share.
    """

    def __init__(self, method: Callable[[Any], T]) -> None:
        self.method = method
        self.name = method.__name__
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> "T | Self":
        if instance is None:
            return self
        # From now on Python finds the value there, and does not call this again.
        value = instance.__dict__[self.name] = self.method(instance)
        return value

    if TYPE_CHECKING:

        def __set__(self, instance: object, value: NoReturn) -> None: ...


class lazy(cached[T]):
    """A field that a constructor may be given, as a `Lazy` value. The method is its default.

    What was given for `ids` is kept as `_ids`.
    """

    def __init__(self, method: Callable[[Any], T]) -> None:
        super().__init__(method)
        self.given_name = f"_{self.name}"

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> "T | Self":
        if instance is None:
            return self
        state = instance.__dict__
        value = state.get(self.given_name)
        if value is None:
            if "_derive" in state:
                value = state[self.given_name] = state["_derive"](self.name)
        elif callable(value):
            value = state[self.given_name] = value()
        if value is None:
            value = self.method(instance)
        state[self.name] = value
        return value


class Frozen:
    """A value whose fields only its constructors set."""

    _CACHED: ClassVar[frozenset[str]] = frozenset()
    _LAZY: ClassVar[Mapping[str, str]] = {}  # each lazy field, and the name of what was given

    def __init_subclass__(cls) -> None:
        fields = {name: getattr(cls, name, None) for name in dir(cls)}
        cls._CACHED = frozenset(name for name, each in fields.items() if isinstance(each, cached))
        cls._LAZY = {n: each.given_name for n, each in fields.items() if isinstance(each, lazy)}

    if not TYPE_CHECKING:  # or a checker would take any attribute to exist

        def __setattr__(self, name: str, value: Any) -> NoReturn:
            raise AttributeError(f"cannot set {name!r}: a {type(self).__name__} is immutable")

        def __delattr__(self, name: str) -> NoReturn:
            raise AttributeError(f"cannot delete {name!r}: a {type(self).__name__} is immutable")

    def was_given(self, name: str) -> bool:
        """Whether a lazy field came from a constructor, and not from its default."""
        return self.__dict__.get(self._LAZY[name]) is not None or "_derive" in self.__dict__

    def is_ready(self, name: str) -> bool:
        """Whether a lazy field takes no more work. That may decide when to work, never what for."""
        given = self.__dict__.get(self._LAZY[name])
        return name in self.__dict__ or not (given is None or callable(given))

    def _fields(self) -> dict[str, Any]:
        """What it was given."""
        state = self.__dict__.copy()  # at once, since other threads may be adding to it
        for name in self._CACHED.intersection(state):
            del state[name]
        return state

    def _copy_with(self, changes: Mapping[str, Any]) -> Self:
        state = self._fields()
        for name, value in changes.items():
            state[self._LAZY.get(name, name)] = value
        copy = new_object(type(self))
        set_field(copy, "__dict__", state)
        return copy

    def __getstate__(self) -> dict[str, Any]:
        state = self._fields()
        derive = state.pop("_derive", None)
        for name, given_name in self._LAZY.items():
            given = state.get(given_name)
            if callable(given):
                state[given_name] = getattr(self, name)
            elif given is None and derive is not None:
                state[given_name] = derive(name)
        return state
