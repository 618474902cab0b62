"""The part of scikit-learn's parameter protocol that lets a search reach a family's arguments."""

import inspect
from copy import copy, deepcopy
from typing import Any, Self


class Settable:
    """An object that keeps each of its constructor's arguments under the argument's name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, and if ``deep``, those of any family among them."""
        names = inspect.signature(type(self)).parameters
        params = {name: vars(self)[name] for name in names if name in vars(self)}
        for name, value in list(params.items()) if deep else ():
            if isinstance(value, Settable):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change some arguments. If the constructor refuses them, nothing changes."""
        arguments = self.get_params(deep=False)
        for key, value in sorted(params.items()):
            name, _, inner = key.partition("__")
            if name not in arguments or (inner and not isinstance(arguments[name], Settable)):
                raise ValueError(
                    f"Invalid parameter {key!r} for {self!r}. Its parameters are "
                    f"{list(self.get_params())}."
                )
            arguments[name] = copy(arguments[name]).set_params(**{inner: value}) if inner else value
        self.__dict__ = vars(type(self)(**arguments))
        return self

    def __sklearn_clone__(self) -> Self:
        return deepcopy(self)
