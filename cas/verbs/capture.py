from .base import Verbs


class CaptureVerbs(Verbs):
    pass
