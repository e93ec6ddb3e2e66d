from tests.apps.cli.conftest import run, save

__all__ = ["run", "save"]
