import inspect
import pkgutil
from importlib import import_module

from lowbow import stages
from lowbow.stages.forecast import _Guesses


def test_every_guess_of_the_dry_run_is_named_after_a_task():
    """A task that is renamed alone would be estimated at nothing."""
    modules = [import_module(f"lowbow.stages.{x.name}") for x in pkgutil.iter_modules(stages.__path__)]
    functions = [x for module in modules for x in vars(module).values() if inspect.isfunction(x)]
    tasks = {x.__name__ for x in functions if "draft" in inspect.signature(x).parameters}
    guesses = {name for name, x in vars(_Guesses).items() if inspect.isfunction(x) and name[0] != "_"}
    assert guesses
    assert guesses <= tasks
