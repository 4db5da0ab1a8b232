"""What stands in a loaded object for a model that no file can hold."""

from dataclasses import dataclass
from typing import Any, NoReturn

from cfmatch.errors import InputError


@dataclass(frozen=True, repr=False)
class NotStored:
    name: str

    @classmethod
    def of(cls, model: object) -> "NotStored":
        return model if isinstance(model, cls) else cls(type(model).__name__)

    def predict(self, *_: Any) -> NoReturn:
        raise InputError(
            f"This needs the fitted {self.name}, which was not stored: a saved file holds only "
            "cfmatch's own models. Fit again from the table, or use the default learners."
        )

    __call__ = predict

    def __repr__(self) -> str:
        return self.name
