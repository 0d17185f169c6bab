"""Users' kernels: loading the function, and calling it to get its programs."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from types import ModuleType

from eidola_par._core.images import Ints
from eidola_par.errors import InputError, quoted, suggestion
from eidola_par.scenario.document import Place
from eidola_par.scenario.kernels import OwnKernel
from eidola_par.workloads.assembler import are_equal
from eidola_par.workloads.expression import GPU, INDEX, Expression, Value
from eidola_par.workloads.kernels.workgroup import Workgroup
from eidola_par.workloads.program import Program

MAX_GPU_OPERATIONS = 2_000_000

# Calls a function with a new workgroup that has this index, and returns the program.
Tracer = Callable[[Callable[[Workgroup], object], Value], Program]

_PACKAGE = Path(__file__).parents[2]


class LoadedKernel:
    def __init__(
        self, kernel: OwnKernel, place: Place, trace: Tracer, n_gpus: int, workgroups: int
    ) -> None:
        self._kernel, self._place, self._trace = kernel, place, trace
        self._n_gpus, self._workgroups = n_gpus, workgroups
        self._function = kernel.function or self._import()

    def programs(self, gpus: Ints) -> Iterator[tuple[list[Program], Ints]]:
        """Yield programs for all workgroups or for each, with the GPUs that run them.

        The GPU and the workgroup's index are first left open, so that one call serves all. A
        kernel that needs their values, as in ``if gpu == 0``, fails then, and is called with them.
        """
        if shared := self._attempt(GPU):
            self._check_repeats(shared, GPU, INDEX)
            yield [shared], gpus
            return
        for position, gpu in enumerate(gpus.tolist()):
            program = self._attempt(gpu)
            programs = [program] if program else self._for_each(gpu)
            self._check_repeats(programs[0], gpu, INDEX if program else 0)
            yield programs, gpus[position : position + 1]

    def _attempt(self, gpu: Value) -> Program | None:
        refusals = Expression.refusals
        with suppress(InputError), self._users_code(""):
            program = self._call(gpu, INDEX)
            return program if Expression.refusals == refusals else None
        return None

    def _check_repeats(self, program: Program, gpu: Value, index: Value) -> None:
        """Each rank makes its own calls, so they must not depend on the calls before."""
        with self._users_code(""):
            again = self._call(gpu, index)
        if not are_equal(program, again):
            raise self._place.error(
                "the kernel did something else when it was called again with the same arguments",
                'Keep no state between calls, and draw from random.Random(f"{gpu} {wg.index}").',
            )

    def _for_each(self, gpu: int) -> list[Program]:
        programs, operations = [], 0
        for index in range(self._workgroups):
            with self._users_code(f" (on gpu{gpu}, workgroup {index})"):
                programs.append(self._call(gpu, index))
            operations += len(programs[-1].operations)
            if operations > MAX_GPU_OPERATIONS:
                raise self._place.error(
                    f"the workgroups of gpu{gpu} have more than {MAX_GPU_OPERATIONS:,} operations",
                    "Repeat them with wg.loop.",
                )
        return programs

    def _call(self, gpu: Value, index: Value) -> Program:
        def run(wg: Workgroup) -> None:
            result = self._function(wg, gpu, self._n_gpus, **self._kernel.parameters)
            if hasattr(result, "send"):  # its body has not run
                getattr(result, "close", list)()
                raise TypeError("a kernel is a plain function, with no yield or async")

        return self._trace(run, index)

    def _import(self) -> Callable[..., object]:
        path, name = self._kernel.path, self._kernel.name
        assert path is not None
        module = sys.modules["_eidola_kernel"] = ModuleType("_eidola_kernel")
        module.__file__ = str(path)
        sys.path.insert(0, folder := str(path.resolve().parent))  # as for a script
        try:
            with self._users_code(""):
                exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        finally:
            sys.path.remove(folder)
        functions = {key: item for key, item in vars(module).items() if callable(item)}
        if name not in functions:
            fix = suggestion(name, functions) if functions else ""
            raise self._place.error(f"{path} has no function {quoted(name)}", fix)
        function: Callable[..., object] = functions[name]
        return function

    @contextmanager
    def _users_code(self, where: str) -> Iterator[None]:
        """Tell its errors by file and line, and keep its printing off the JSON on stdout."""
        try:
            with redirect_stdout(sys.stderr):
                yield
        except SyntaxError as error:
            place = f"line {error.lineno}" if error.lineno else ""
            file = error.filename or self._kernel.path or ""
            raise InputError(f"SyntaxError: {error.msg}", file=file, place=place) from None
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {_text(error)}{where}"
            frames = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if _PACKAGE not in Path(frame.filename).parents
                and not Path(frame.filename).is_relative_to(Path(traceback.__file__).parent)
            ]
            if not frames:
                fix = "A kernel is a function kernel(wg, gpu, n_gpus, **parameters)."
                raise self._place.error(cause, fix) from None
            file, line = frames[-1].filename, frames[-1].lineno
            raise InputError(cause, file=file, place=f"line {line}") from None


def _text(error: BaseException) -> str:
    try:
        return str(error)[:500]
    except TypeError:  # it quotes a value that is still open
        return ""
