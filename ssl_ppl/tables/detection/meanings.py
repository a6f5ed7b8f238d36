"""What the name of a column says of its cells. It settles only what the cells leave open."""

import re
from enum import Enum, auto
from functools import lru_cache


class Meaning(Enum):
    KEY = auto()  #: "id", "user_id", "order no": its values stand for things
    CONTACT = auto()  #: "phone", "ticket": the same, unless it holds sentences or small numbers
    INDEX = auto()  #: "row", "customer", "index": distinct whole numbers under it may count rows
    NAME = auto()  #: "name", "customer name"
    DATE = auto()  #: "date", "created_at"
    TIME = auto()  #: "time", "month": a moment, or a length of time
    MEASURE = auto()  #: "age", "price_index"
    NOTHING = auto()


MEASURED = (Meaning.MEASURE, Meaning.DATE, Meaning.TIME)


def _either(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_PERSON = _either(
    "applicant author client contact customer cust employee emp member owner participant "
    "passenger patient person player respondent student user"
)
_THING = _either(
    "account acct booking card case claim contract document doc entry invoice item line listing "
    "loan obs observation order policy product receipt record ref reference row run sample "
    f"sequence seq session sl sr subject ticket tracking transaction txn {_PERSON}"
)
_CONTACT = _either("email fax iban isbn mail mobile passport phone serial sku ssn tel telephone")
_NUMBER = _either("# code no nr num number")
_MEASURE = _either(
    "age amount area balance budget cap cost count counts distance duration elapsed fee gdp height "
    "hour hours income length level minutes percentile points population position price qty "
    "quantity rank ranking rate rating revenue salary sales score seconds size speed temp "
    "temperature tenure total value views volume weight width year years yr days weeks months "
    "altitude bytes depth dose elevation floor frequency mass mileage percent pressure wavelength"
)
_DATE = _either("birthdate birthday born created date datum deadline dob fecha joined updated")
_TIME = _either("datetime day month period time timestamp ts week")

#: The first that matches a name's words, in lower case and joined by spaces, gives its meaning.
_PATTERNS = [
    (
        Meaning.KEY,
        rf"(.* )?(id|uid|uuid|guid|pk)( {_NUMBER}| \d+)?|id (?!{_MEASURE}$).*|{_THING}id",
    ),
    (Meaning.KEY, rf"(.* )?({_THING}|{_CONTACT}) ?{_NUMBER}|(.* )?(zip|post|postal) ?code|zip"),
    (Meaning.CONTACT, rf"(.* )?(email|e mail|iban|isbn|phone|sku|ssn|telephone)|{_CONTACT}|ticket"),
    (Meaning.KEY, r"|index level \d+|row ?names?|unnamed( \d+)?"),
    (Meaning.NAME, rf"((full|first|last|sur|given|family|{_PERSON}) ?)?name|{_PERSON}"),
    (Meaning.MEASURE, r".* (to date|per .*)"),
    (Meaning.DATE, rf"(.* )?{_DATE}|date .*|.*ed (at|on)"),
    (Meaning.TIME, rf"(.* )?{_TIME}"),
    (Meaning.INDEX, r"level 0"),
    (Meaning.MEASURE, rf"(.* )?{_MEASURE}( .*)?"),
    (Meaning.INDEX, rf"(.* )?(key|idx)|({_THING} )?index|(s )?{_NUMBER}|sno|{_THING}"),
]


@lru_cache(1024)
def meaning_of(name: str) -> Meaning:
    """Classify a name by its whole words: "PassengerId" ends in "id", but "paid" does not."""
    words = " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
    found = (meaning for meaning, pattern in _PATTERNS if re.fullmatch(pattern, words))
    return next(found, Meaning.NOTHING)
