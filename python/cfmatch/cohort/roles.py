"""Which column plays which part."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from cfmatch.cohort.wording import listed
from cfmatch.errors import InputError
from cfmatch.media import Media

_LISTS = ("covariates", "categorical", "coordinates", "exact", "caliper", "as_is")
_SINGLES = ("treatment", "outcome", "id", "sampling_weights", "cluster", "propensity")


@dataclass(frozen=True)
class Roles:
    """The user's column names, checked against each other but not yet against a table."""

    treatment: Hashable
    outcome: Hashable | None
    covariates: Sequence[Hashable]
    treated: object = None
    categorical: Sequence[Hashable] = ()
    id: Hashable | None = None
    missing: str = "error"
    sampling_weights: Hashable | None = None
    cluster: Hashable | None = None
    propensity: Hashable | None = None
    coordinates: Sequence[Hashable] = ()
    exact: Sequence[Hashable] = ()
    caliper: Sequence[Hashable] = ()
    media: tuple[Media, ...] = ()  # the covariates that are embedded; `covariates` names them too
    as_codes: bool = False  # whether a category with many levels may be one column of codes
    as_is: Sequence[Hashable] = ()  # columns whose values are real, however like codes they look

    def __post_init__(self) -> None:
        names, media = split_media(self.covariates)
        object.__setattr__(self, "covariates", names)
        object.__setattr__(self, "media", (*self.media, *media))
        for role in _LISTS:
            object.__setattr__(self, role, as_names(role, getattr(self, role)))
        for role in _SINGLES:
            _check_name(role, getattr(self, role))
        if self.treatment is None:
            raise InputError("Name the treatment column: treatment='...'.")
        if not self.covariates:
            raise InputError("covariates= is empty. List the columns measured before treatment.")
        if self.missing not in ("error", "drop"):
            raise InputError(f"missing={self.missing!r} is not known. Use 'error' or 'drop'.")
        if strays := [
            name for name in self.categorical if name not in (*self.covariates, *self.exact)
        ]:
            raise InputError(
                f"categorical= names {listed(strays)}, but covariates= does not. "
                "List a categorical covariate in both."
            )
        for role in ("categorical", "coordinates", "exact", "caliper"):
            if both := [m.column for m in self.media if m.column in getattr(self, role)]:
                raise InputError(f"Column {listed(both)} is embedded. Take it out of {role}=.")
        self._refuse_clashes()

    def for_analysis(
        self, outcome: Hashable, missing: str, propensity_model: object, as_is: Sequence[Hashable]
    ) -> "Roles":
        """Return a design's roles under the arguments of `analyze`."""
        if outcome is None:
            raise InputError("outcome is None. Name the column that holds the outcome.")
        known = propensity_model if isinstance(propensity_model, str) else None
        as_is = tuple(dict.fromkeys([*self.as_is, *as_names("as_is", as_is)]))
        roles = replace(self, outcome=outcome, missing=missing, propensity=known, as_is=as_is)
        require_used(as_is, roles.used)
        return roles

    def refuse_media(self, where: str) -> None:
        if self.media:
            raise InputError(
                f"Text, Image and Series covariates ({listed(m.column for m in self.media)}) do "
                f"not work {where}. Use cfmatch.match on two arms of a table in memory."
            )

    @property
    def used(self) -> tuple[Hashable, ...]:
        """Every column that is read, once each."""
        return tuple(self._roles_by_column())

    @property
    def measured(self) -> list[Hashable]:
        """The columns in which the size of a number matters."""
        labels = {*self.categorical, self.cluster, *(each.column for each in self.media)}
        sized = (self.outcome, self.sampling_weights, *self.caliper, *self.coordinates)
        names = [*sized, *(name for name in self.covariates if name not in labels)]
        return [name for name in dict.fromkeys(names) if name is not None]

    def _roles_by_column(self) -> dict[Hashable, list[str]]:
        roles: dict[Hashable, list[str]] = {}
        for role in _SINGLES:
            if (name := getattr(self, role)) is not None:
                roles.setdefault(name, []).append(role)
        for role in ("covariates", "coordinates", "exact", "caliper"):
            for name in getattr(self, role):
                roles.setdefault(name, []).append(role)
        return roles

    def _refuse_clashes(self) -> None:
        for name, roles in self._roles_by_column().items():
            for first, second in combinations(roles, 2):
                if first in ("treatment", "outcome", "id") and (first, second) != ("id", "cluster"):
                    raise InputError(
                        f"Column {name!r} is given in both {first}= and {second}=. "
                        "It cannot play both parts: take it out of one."
                    )


def require_used(as_is: Iterable[Hashable], used: Container[Hashable]) -> None:
    if strays := [name for name in as_is if name not in used]:
        raise InputError(f"as_is= names {listed(strays)}, which this call does not use.")


def split_media(covariates: object) -> tuple[tuple[Hashable, ...], tuple[Media, ...]]:
    """Every covariate's column, and the covariates that are embedded."""
    given = as_names("covariates", covariates)
    media = tuple(each for each in given if isinstance(each, Media))
    names = [each.column if isinstance(each, Media) else each for each in given]
    return as_names("covariates", names), media


def _check_name(role: str, name: object) -> None:
    if not isinstance(name, Hashable):
        raise InputError(
            f"{role}= needs a column's name, not a {type(name).__name__}. "
            "Put the values in the table and pass that column's name."
        )


def as_names(role: str, given: object) -> tuple[Hashable, ...]:
    if given is None:
        return ()
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return (given,)
    # A set's order changes from one process to the next.
    names = tuple(sorted(given, key=str) if isinstance(given, set | frozenset) else given)
    for name in names:
        _check_name(role, name)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{role}= names {listed(repeated)} twice. List each column once.")
    return names
