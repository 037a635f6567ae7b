"""Where the values that a function returns or throws away come from.

This reads bytecode, since a function from a notebook or `python -c` has no source.
"""

import dis
from collections.abc import Iterator, Sequence
from types import CodeType

CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD"}
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")
_NO_WAY_ON = {"JUMP_FORWARD", "JUMP_BACKWARD", "RAISE_VARARGS", "RERAISE", "RETURN_CONST", "RETURN_VALUE"}
# Left out, so that `await f(x)` reads as `f(x)`.
_AWAITING = {"GET_AWAITABLE", "SEND", "YIELD_VALUE", "RESUME", "JUMP_BACKWARD_NO_INTERRUPT", "END_SEND"}
_FILLING = {"COPY", "EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "TO_BOOL"}


class Body:
    """A function's instructions. A value is known by the index of the one that makes it."""

    def __init__(self, code: CodeType) -> None:
        self.steps = list(_instructions(code))
        self._variables = code.co_varnames + code.co_cellvars

    def where(self, *operations: str) -> list[int]:
        return [at for at, step in enumerate(self.steps) if step.opname in operations]

    def returned(self) -> set[int]:
        return {*self.where("RETURN_CONST"), *(one for at in self.where("RETURN_VALUE") for one in self._sources(at))}

    def dropped(self) -> list[int]:
        """The values of statements that are only an expression, and of variables that nothing reads."""
        read = {name for step in self.steps for name in _names(step, "LOAD")}
        unread = [at for at in self.where("STORE_FAST") if self.steps[at].argval not in read]
        return [at - 1 for at in self.where("POP_TOP") + unread]

    def callee(self, call: int) -> tuple[tuple[str, ...], int]:
        """Its names, as in `("json", "loads")`, and the index of the first argument.

        An empty name stands for something computed: `Adapter(int).validate` is `("Adapter", "", "validate")`.
        """
        steps = self.steps
        # The instructions that load the callee start at the same place in the source as the call does.
        own = [at for at in range(call) if _start(steps[at]) == _start(steps[call]) != (0, 0)]
        names = [steps[at].argval if _names(steps[at], "LOAD") or steps[at].opname in _ATTRIBUTES else "" for at in own]
        if own and steps[own[0]].opname in CONSTANTS and isinstance(steps[own[0]].argval, str):
            names[0] = "str"
        # A method on a line of its own is placed there, away from its owner.
        if not own or steps[own[0]].opname in _ATTRIBUTES:
            names.insert(0, "")
        while len(names) > 1 and not names[-1]:
            del names[-1], own[-1]
        return tuple(name[-1] if isinstance(name, tuple) else name for name in names), own[-1] + 1 if own else call

    def arguments(self, call: int) -> list[int]:
        """The instructions that work out a call's arguments, with those that set the variables in them."""
        found = list(range(self.callee(call)[1], call))
        for at in found:
            for store in (one for name in _names(self.steps[at], "LOAD") for one in self._stores(name) if one < at):
                first = store - 1
                while first and _start(self.steps[first - 1]) >= _start(self.steps[store]):
                    first -= 1
                found += [one for one in range(first, store) if one not in found]
        return found

    def _sources(self, user: int, depth: int = 0) -> Iterator[int]:
        """Each value that may reach an instruction, through any branch and any variable."""
        step, before = self.steps[user], self.steps[user - 1]
        jumps = [at for at in range(user) if self.steps[at].opcode in dis.hasjrel]
        for at in jumps:
            if before.offset < self.steps[at].argval <= step.offset:
                yield from self._sources(at, depth)
        names = [name for name in _names(before, "LOAD")[-1:] if name in self._variables]
        stores = [at for name in names for at in self._stores(name) if at < user - 1]
        if stores and depth < 3:
            yield from (one for at in stores for one in self._sources(at, depth + 1))
        elif before.opname not in _NO_WAY_ON:
            yield user - 1

    def _stores(self, name: str) -> list[int]:
        return [at for at, step in enumerate(self.steps) if name in _names(step, "STORE")]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    previous = ""
    for step in dis.get_instructions(code):
        if step.opname not in _FILLING:
            # A `return` within a loop swaps its value with the iterator, and drops that.
            tidying = step.opname == "SWAP" or (previous, step.opname) == ("SWAP", "POP_TOP")
            if step.opname not in _AWAITING and previous != "GET_AWAITABLE" and not tidying:
                yield step
            previous = step.opname


def _names(step: dis.Instruction, action: str) -> Sequence[str]:
    """The variables that it loads or stores. From Python 3.13 it may do both, as STORE_FAST_LOAD_FAST does."""
    if not step.opname.startswith((*_LOADS, "STORE_FAST", "STORE_DEREF")):
        return ()
    names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
    actions = [word for word in step.opname.split("_") if word in ("LOAD", "STORE")]
    return [name for name, done in zip(names, actions, strict=False) if done == action]


def _start(step: dis.Instruction) -> tuple[int, int]:
    place = step.positions or dis.Positions()
    return place.lineno or 0, place.col_offset or 0
