"""Failures that are the computer's and not the input's."""

import errno


def shortage(error: BaseException) -> str:
    """What to tell the user if a lack of memory or of disk caused an error; otherwise empty."""
    code = error.errno if isinstance(error, OSError) else None
    if isinstance(error, MemoryError) or code == errno.ENOMEM:
        detail = f" ({error})" if str(error) else ""
        return (
            f"The computer ran out of memory{detail}. Close other programs, lower --jobs, or take "
            "fewer listeners at once with --subject."
        )
    if isinstance(error, OSError) and code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        place = f" at {error.filename}" if error.filename else ""
        limit = ", or takes no file this large" if code == errno.EFBIG else ""
        return f"The disk is full{place}{limit}. Make room or write to another disk, and try again."
    return shortage(error.__cause__) if error.__cause__ else ""
