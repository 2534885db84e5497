from .base import Verbs


class ReportVerbs(Verbs):
    pass
