"""Encrypting stored secrets, and masking credentials before they are displayed."""

import base64
import re
from collections import defaultdict
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac

from runsite.lib.errors import InvalidRequestError

CREDENTIAL = re.compile(
    r"""\b(?: (?:sk|rk|tvly)[-_][\w-]{20,} | (?:rs|hf|gsk|gh[pousr]|github_pat)_[\w-]{30,} | AIza[\w-]{35}
            | (?:AKIA|ASIA)[0-9A-Z]{16} | xox[abprs]-[\w-]{10,} )
      | (?<![\w-]) eyJ[\w-]{10,}+ \. [\w-]{10,}+ \. [\w-]+
      | (?<=Bearer\ ) [\w.~+/=-]{20,}
      | -----BEGIN\ [A-Z\ ]{0,20}PRIVATE\ KEY----- [A-Za-z0-9+/=\s\\]+""",
    re.VERBOSE | re.ASCII,
)
MASK = "***"
SECRET_NAME = re.compile(
    r"\b(secrets?|token|pass(words?|wd|phrase)|pwd|credentials?|authorization|cookies?|(api|private|access) ?keys?)\b"
    r"| key$"
)


def _create_cipher() -> Fernet:
    key = salted_hmac("runsite.stored-secrets", "key", algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def encrypt_secret(secret: str) -> str:
    return _create_cipher().encrypt(secret.encode()).decode() if secret else ""


def decrypt_secret(ciphertext: str) -> str:
    try:
        return _create_cipher().decrypt(ciphertext).decode() if ciphertext else ""
    except InvalidToken:
        raise InvalidRequestError(
            "A stored key was encrypted with another secret key. "
            "Give every server process the same RUNSITE_SECRET_KEY, or enter the key again."
        ) from None


def mask_credentials(value: Any) -> Any:
    """Return a copy of the JSON `value` in which text that matches a known credential format is masked."""
    if isinstance(value, str):
        return CREDENTIAL.sub(MASK, value)
    if isinstance(value, list):
        return [mask_credentials(item) for item in value]
    if isinstance(value, dict):
        return {key: mask_credentials(item) for key, item in value.items()}
    return value


def _is_secret_name(key: str) -> bool:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+", " ", key).lower()
    return bool(SECRET_NAME.search(words))


def hide_secret_fields(value: Any) -> Any:
    """Return a copy of the JSON `value` in which the values of keys such as `password` are masked."""
    if isinstance(value, dict):
        return {key: MASK if _is_secret_name(key) else hide_secret_fields(item) for key, item in value.items()}
    return [hide_secret_fields(item) for item in value] if isinstance(value, list) else value


def restore_secret_fields(edited: Any, original: Any) -> Any:
    """Undo `hide_secret_fields` in `edited`, a modified copy, by taking the masked values from `original`."""
    if isinstance(edited, list):
        return _restore_list(edited, original if isinstance(original, list) else [])
    if isinstance(edited, dict):
        return _restore_dict(edited, original if isinstance(original, dict) else {})
    return edited


def _restore_list(edited: list[Any], original: list[Any]) -> list[Any]:
    """Match an unchanged item by content, in case it moved, and a changed item by its index."""
    originals_by_masked_repr = defaultdict(list)
    for item in original:
        originals_by_masked_repr[repr(hide_secret_fields(item))].append(item)
    restored = []
    for index, item in enumerate(edited):
        matches = originals_by_masked_repr[repr(item)]
        if matches:
            restored.append(matches.pop(0))
        else:
            original_item = original[index] if len(original) == len(edited) else None
            restored.append(restore_secret_fields(item, original_item))
    return restored


def _restore_dict(edited: dict[str, Any], original: dict[str, Any]) -> dict[str, Any]:
    masked_keys = [key for key, item in edited.items() if item == MASK and _is_secret_name(key)]
    for key in masked_keys:
        if key not in original:
            raise InvalidRequestError(
                f"There is no hidden value for `{key}` at that position. Type the value, or leave the key where it was."
            )
    return {
        key: original[key] if key in masked_keys else restore_secret_fields(item, original.get(key))
        for key, item in edited.items()
    }
