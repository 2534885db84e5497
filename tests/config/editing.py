from cas.reconcile.precedence import with_presets
from cas.store.config import parse
from cas.store.config_edit import with_only_rules


def adopted(text, presets):
    """The config's text once `adopt` has added these rules."""
    return with_only_rules(text, with_presets(parse(text.encode()).rule, presets))
