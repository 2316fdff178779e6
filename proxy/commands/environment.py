"""How every command treats a bad setting."""

import contextlib
import sys
from collections.abc import Iterator

import click

from proxy.settings import SettingsError


@contextlib.contextmanager
def exit_on_bad_settings() -> Iterator[None]:
    try:
        yield
    except SettingsError as error:
        click.echo(error, err=True)
        sys.exit(2)
