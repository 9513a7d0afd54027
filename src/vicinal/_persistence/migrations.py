"""The chain of migrations that brings the state in an older model file up to the current format.

To change the format, add a step here. Only the migration modules know older formats.
"""

from vicinal._persistence.state import State
lazy from vicinal._persistence import recommender_migrations, table_migrations


def _migrate_format_1(kind: str, state: State) -> State:
    if kind == "Recommender":
        return recommender_migrations.migrate_format_1(state)
    return table_migrations.migrate_format_1(state)


_STEPS = {1: _migrate_format_1}  # step n converts format n to format n + 1
CURRENT_FORMAT = max(_STEPS) + 1


def migrate_state(kind: str, state: State, file_format: int) -> State:
    """Return `state`, of a model of the class `kind` in `file_format`, in the current format."""
    for step in range(file_format, CURRENT_FORMAT):
        state = _STEPS[step](kind, state)
    return state
