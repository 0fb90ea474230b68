"""What `export` and `check_export` give back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cmr_verify import Report
from cmr_verify.toolkit import counted, some_of


@dataclass(frozen=True, kw_only=True)
class Shipment:
    """An exported file, and how it compares with its run.

    Attributes:
        path, sha256: The file, and the hash of its content.
        inputs: The type and shape of each.
        outside: The preprocessing that is left to the caller.
        faults: How it differs from the run.
        proof: The check that the run has passed, if one was required.
        unconfirmed: Whether the file's label claims a proof other than that one.
        has_encoder, has_selector: Which networks it holds.
        rows: How many were compared, if data were given.
        near_ties: The numbers of the rows that differ where rounding may decide.
    """

    path: Path
    sha256: str
    inputs: Mapping[str, str]
    outside: tuple[str, ...]
    faults: tuple[str, ...]
    proof: Report | None
    unconfirmed: bool
    has_encoder: bool
    has_selector: bool
    rows: int | None
    near_ties: tuple[int, ...]

    @property
    def ok(self) -> bool:
        """Whether no difference was found."""
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def lines(self) -> Iterator[str]:
        """What the command prints."""
        yield f"{'file':<21}{self.path}"
        yield f"{'sha256':<21}{self.sha256}"
        for at, (name, kind) in enumerate(self.inputs.items()):
            yield f"{'inputs' * (not at):<21}{name}: {kind}"
        yield from (f"{'left to you':<21}{each}" for each in self.outside)
        if any(kind.startswith("text") for kind in self.inputs.values()):
            yield f"{'left to you':<21}spell text as in schema.json, with no spaces around it"
        if self.faults:
            yield from (f"FAILED: {each}" for each in self.faults)
            return
        yield f"{'logic':<21}the rulebook's, step for step"
        if self.rows is not None:
            ties = f", but for a near tie in row {some_of(self.near_ties)}" * bool(self.near_ties)
            yield f"{'decisions':<21}the model's on {counted(self.rows, 'row')}{ties}"
        elif self.has_encoder:
            yield f"{'encoder':<21}not compared: pass --data"
        if self.unconfirmed:
            yield f"{'label':<21}claims a proof that this check does NOT confirm"
        if self.proof is None:
            yield f"{'proof':<21}none checked: pass --require"
        else:
            yield from self._carried(self.proof)

    def _carried(self, proof: Report) -> Iterator[str]:
        yield f"{'proof':<21}{counted(len(proof.results), 'statement')}, each of which holds"
        if not self.has_selector:
            scope = "all of it, since the graph only compares and counts"
        elif proof.selector == "exact":
            scope = "only where the selector runs in IEEE float32, as the exact proof assumes"
        else:
            scope = (
                "what is said of one input, even if the logits are NaN; what is said of two, only "
                "if equal selector inputs give equal logits, in whatever batch"
            )
        yield f"{'carries over':<21}{scope}"
        if assumed := [each.name for file in proof.files for each in file.assumptions]:
            yield f"{'assumed':<21}{some_of(dict.fromkeys(assumed))}: the graph does not test that"
