"""R's S3 generics: one function that dispatches on its first argument, and doubles as a method."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, Self, TypeVar, overload

from pytulpa.errors import InputTypeError, listing, suggestion
from pytulpa.memory import out_of_memory
from pytulpa.spellings import OPTIONS, answer

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")

_R_KEYWORDS = ("object", "x", "fit")  # what R's generics call the thing that they dispatch on


class GenericFunction(Generic[P, R]):
    """`functools.singledispatch`, with the first argument also accepted by name, ours or R's.

    Assigned in a class body it binds like a method, so ``fit.wbic()`` is ``wbic(fit)``.
    """

    __name__: str

    def __init__(self, default: Callable[P, R]) -> None:
        self._dispatcher = functools.singledispatch(default)
        self._first, *others = inspect.signature(default).parameters
        self._keywords = {self._first, *_R_KEYWORDS}.difference(others)
        self.register = self._dispatcher.register
        functools.update_wrapper(self, default)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._dispatch(args, kwargs)

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
        if not args:
            if not (given := [name for name in kwargs if name in self._keywords]):
                raise InputTypeError(f"{self.__name__}() needs its first argument, `{self._first}`.")
            args = (kwargs.pop(given[0]),)
        method = self._dispatcher.dispatch(args[0].__class__)
        try:
            return method(*args, **kwargs)
        except MemoryError as error:
            raise out_of_memory(error) from None
        except TypeError as error:
            # A traceback that stops here means that the arguments never reached the method.
            if inspect.isfunction(method) and error.__traceback__ and error.__traceback__.tb_next is None:
                raise InputTypeError(self._mismatch(method, args, kwargs)) from None
            raise

    def _mismatch(self, method: Callable[..., R], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        signature, first = inspect.signature(method), args[0]
        names = list(signature.parameters)[1:]
        takes = f"For a {type(first).__name__} it takes {listing(names, 30) or 'no other argument'}."
        if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
            for name in kwargs:
                if name not in signature.parameters:
                    hint = suggestion(name, names) or answer(OPTIONS, name)
                    return f"{self.__name__}() has no argument `{name}`.{hint} {takes}"
        if type(first).__name__ == "Fit" and any(type(each) is type(first) for each in args[1:]):
            return f"{self.__name__}() takes one fit. To compare several, use compare_models(). {takes}"
        return f"{self.__name__}() got too many arguments or too few, or one of them twice. {takes}"

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Callable[Concatenate[Any, Rest], R], instance: object, owner: type | None = None
    ) -> Callable[Rest, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<generic {self.__name__}>"


def generic(default: Callable[P, R]) -> GenericFunction[P, R]:
    """Make a generic whose body is the default method; add others with ``.register(Class)``."""
    return GenericFunction(default)


def generic_for(
    kind: type,
) -> Callable[[Callable[Concatenate[Any, Rest], R]], GenericFunction[Concatenate[Any, Rest], R]]:
    """Make a generic whose body is the method for `kind`, and which refuses a class that has no method."""

    def decorate(method: Callable[Concatenate[Any, Rest], R]) -> GenericFunction[Concatenate[Any, Rest], R]:
        function = GenericFunction(method)
        function.register(kind, method)
        function.register(object, lambda value, /, *_, **__: no_method(method.__name__, value))
        return function

    return decorate


def no_method(name: str, value: object) -> NoReturn:
    """Refuse an object that a generic has no method for."""
    raise InputTypeError(
        f"{name}() needs a fit from tulpa(); got {type(value).__name__}. "
        f"To support your own class, add a method with {name}.register(YourClass)."
    )
