from .base import Verbs


class CheckVerbs(Verbs):
    pass
