"""The environment as typed values: `fields` lists the settings, `values` reads one, and `loading` reads them all."""

from proxy.settings.fields import Settings, ToolSettings
from proxy.settings.loading import SettingsError, load

__all__ = ["Settings", "SettingsError", "ToolSettings", "load"]
