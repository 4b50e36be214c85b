"""Tells a library's model that an environment cannot have from one that is broken."""

from __future__ import annotations

import traceback

from ..contract import CellRequest, Fault
from ..shortages import raise_if_shortage
from ..tracebacks import chain
from .script import Script
from .subject import NotAvailableError, Subject


class LibraryScript(Script):
    """One of ours, which may list under `NOT_FOR` the scenarios that do not apply to it."""

    def __init__(self, request: CellRequest) -> None:
        super().__init__(request.folder, request.model)
        self._request = request

    def run(self) -> Subject:
        try:
            subject = super().run()
        except Exception as error:
            raise_if_shortage(error)
            self._raise_if_lacking(error)
            raise
        if reason := getattr(self.modules()[0], "NOT_FOR", {}).get(self._request.scenario.value):
            raise NotAvailableError(reason)
        return subject

    def _raise_if_lacking(self, error: Exception) -> None:
        links = chain(error)
        message = " ".join(str(links[-1]).split()).partition(" (/")[0][:300]
        frames = [frame.f_code for link in links for frame, _ in traceback.walk_tb(link.__traceback__)]
        ours = [code.co_filename == str(self._path) for code in frames]
        if any(code.co_name == "<module>" and not is_ours for code, is_ours in zip(frames, ours)):
            library = self._request.model.library
            raise NotAvailableError(
                f"{library} cannot be imported here: {message}. Name a release of it that goes with this torch.",
                Fault.MACHINE,
            ) from error
        if isinstance(error, ImportError):
            # The script's own line fails where the release is older than the model.
            lacks_model = ours[-1] and not isinstance(error, ModuleNotFoundError)
            raise NotAvailableError(message, Fault.MODEL if lacks_model else Fault.MACHINE) from error
