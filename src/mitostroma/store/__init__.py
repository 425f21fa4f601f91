"""What is kept on disk: findings by the slide's content, and a folder for each result with its reviews."""

from mitostroma.store.folder import ResultFolder
from mitostroma.store.output import claim_output_folder, is_output_folder, result_folders
from mitostroma.store.records import StoreError
from mitostroma.store.result import Provenance, Result, Source
from mitostroma.store.session import ReviewSession

__all__ = [
    "Provenance",
    "Result",
    "ResultFolder",
    "ReviewSession",
    "Source",
    "StoreError",
    "claim_output_folder",
    "is_output_folder",
    "result_folders",
]
