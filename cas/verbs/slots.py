from .base import Verbs


class SlotVerbs(Verbs):
    pass
