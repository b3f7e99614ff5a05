r"""What a query's words show: its language and, in English or Chinese, a period and a topic.

Patterns run on a short, lower-cased query with single spaces. They are compiled as ASCII, so that
`\b` also falls between an English word and a Chinese one. Chinese has no such boundary, so each
of its terms lists the neighbours that make it part of another word: 日本周边 does not say 本周.

A false filter hides the right pages, which is worse than no filter. So a guess needs a clear cue,
and any sign against it settles the matter.
"""

import datetime
import functools
import re
import unicodedata
from dataclasses import dataclass
from typing import cast

from searchpool.models import TimeRange, Topic
from searchpool.query.dates import Period

# Someone who is programming with dates or markets, or studying them, wants pages of any age.
_TIMELESS = r"""
    \b(?: how\ (?:to|do\ i|can\ i) | sql | datetime | formula(?!\ (?:1|one|e)\b) | calculate | query
        | excel | pandas | (?:get|filter|fetch|group|count|delete)\ (?:all|by|the|data) | lyrics
        | (?:first|last)\ day | (?<!release\ )dates? | meaning | grammar | translate )\b
    | 获取 | 日期 | 函数 | 公式 | 语句 | 筛选 | 歌词 | 英[语文] | 翻译 | 作文 | 什么意思
"""
# Beside these words, a period belongs to a story, a tool or a comparison, and dates no page.
_NOT_ABOUT_PAGES = r"""
    \b(?: i(?!\ (?:want|need|missed)\b) | my | error | fails? | (?:stopped|not)\ working
        | logs? | files? | when\ is | calendar | (?:question|exam|past\ year)\ papers
        | compared? | comparison | year.over.year )\b
    | 我(?![国想要们]) | 怎么(?![样了走]) | 无法 | 不[能了到] | 报错 | 日志 | 几号 | [同环相对]比
"""
_NOT_A_TOPIC = r"\b(?:apis?|datasets?|scrap(?:e|er|ing)|rss|define)\b | 接口 | 爬[虫取] | 数据集"

# Names and sayings, which are blanked out before anything is read.
_NAMES = r"""
    "[^"]*" | “[^“”]*” | 《[^《》]*》 | 「[^「」]*」 | `[^`]*` | https?://\S+
    | \b(?: (?:usa|psychology|india|christianity|physics|medical\ news|business|history)\ today
        | today\ (?:show|in\ history) | last\ week\ tonight | this\ week\ in\ (?!review)\w+
        | (?:hacker|fake|fox|good|bad|google|bbc|cbs|nbc|abc|sky)\ news(?!\ today)
        | tonight\ show | last\ night\ in\ soho )\b
    | 今日(?:头条|说法|美国) | 历史上的今天 | 去年今日 | 假新闻
"""

_THIS = "(?<![日基样成资版根文脚课副剧原账书标笔记绘])本"
_LAST = "(?<![上马晚早线网加爱史以遇碰赶穿戴界场际面登天海飞边])上"
_WEEK = "(?:周(?![边期围长转岁刊杰报易])|星期|礼拜)"
_MONTH = "月(?![球亮饼子经光度薪租供刊报])"
# Each group is a unit of time and how many of them ago, such as `week_1` for last week.
_NAMED_PERIOD = rf"""
      (?P<day_0> \b(?:today|tonight|this\ morning)\b | (?<![如当至古现而迄])今(?:天|日(?!本))
        | 今晚 )
    | (?P<day_1> \b(?:yesterday|last\ night)\b | 昨[天日晚] )
    | (?P<week_0> \bthis\ week\b | (?:{_THIS}|这个?){_WEEK} )
    | (?P<week_1> \blast\ week\b | {_LAST}个?{_WEEK} )
    | (?P<month_0> \bthis\ month\b | (?:{_THIS}|这个){_MONTH} )
    | (?P<month_1> \blast\ month\b | (?<!上)上个月(?![球亮饼子]) | {_LAST}{_MONTH} )
    | (?P<year_0> \bthis\ year\b | (?<![如当至古现而迄])今年(?!轻|龄|代(?!表)) )
    | (?P<year_1> \blast\ year\b | (?<![过失除减略逝])去年(?!轻|龄|代(?!表)) )
"""
_COUNTED_PERIOD = r"""
      \b(?: (?:last|past)\ (?P<count>[0-9]{1,4}|two|three|four|five|six|seven|eight|nine|ten|twelve
            |few)[\ -]?
          | past\ | (?:in|over|from|during|within|for)\ the\ last\ )
        (?P<unit>hour|day|week|month|year)(?(count)s?)\b
    | (?:最近|过去|(?<![将接附靠临逼贴])近)的?\ ?
        (?P<zh_count>[0-9]{1,4}|[一二两三四五六七八九十]{1,3}|几|半)
        \ ?个?(?P<zh_unit>小时|天|日(?![游本])|周(?![年岁])|星期|月|年(?!级))
    | (?<![0-9])(?P<within_count>[0-9]{1,4}|[一二两三四五六七八九十]{1,3})
        \ ?个?(?P<within_unit>小时|天|周|月)
        (?:以来|以?内(?=.{0,12}(?:新闻|资讯|消息|动态|发布|发生)))
"""

# What stands next to a period can turn it into something else.
_SPOILS_BEFORE = r"""
    (?: \b(?:before|until|till|than|after|unlike|not|except|excluding|my|his|her|your|our|their
          |its|final|very|to) | 's | \bthe | [比较到至]|截止|除了 )\ ?$
    | [a-z0-9][._/-]$
"""
_SPOILS_AFTER = r"\ (?:of|before|at|in\ (?:college|school|office))\b|[(_]|\.[a-z]|[之以]?前|同期"

# A period dates the pages only beside something that is reported as it happens. "Today" often
# means "nowadays", so a day needs something that changes daily.
_HAPPENS_DAILY = r"""
    \b(?: news | headlines? | weather | forecast | prices? | stocks? | markets? | scores? | results?
        | (?<!heart\ )rates? | games? | match(?:es)? | fixtures | won | wins? | happen(?:ed|ing|s)?
        | announce(?:d|ments?)? | release[ds]? | launch(?:ed|es)? | published | updates?
        | outages? | is\ \S+\ down | earthquakes? | traffic | events? | trending | earnings | vote
        | said | what's\ new | say | died | deals | latest | breaking )\b
    | 新闻 | 资讯 | 头条 | 要闻 | 消息 | 热[点搜] | 天气 | 气温 | (?<![评代])价(?!值) | 汇率
    | (?<!屁)股 | 行情 | 大盘 | 财经 | 比[赛分] | 赛[程果] | 发[生布] | 宣布 | 上[线市映]
    | 更新(?![了完之以]?后) | 动态 | 地震 | 台风 | 限[行号] | 开奖 | 事件 | 最新 | 大事
"""
# A longer period also counts if the query is only a subject and that period, marked with < and >.
_REPORTED = rf"""{_HAPPENS_DAILY}
    | \b(?: best | top | biggest | popular | new\ (?:\w+s|in) | changed | winners? | awards? | war
        | elections? | papers | research | studies | articles | reports | trends | developments
        | advances | progress | breakthroughs | movies | films | albums | concerts | conferences
        | layoffs | funding | startups | acquisitions | ipos? | inflation | cpi | gdp | cves? | ai
        | vulnerabilit(?:y|ies) | breaches | attacks | incidents | recalls | things\ to\ do )\b
    | 论文 | 研究(?!生) | 文章 | 报道 | 进展 | [趋走局形]势 | 政策 | 行业 | 大模型 | 会议 | 分数线
    | 新[规番片歌书品] | 电影 | 票房 | 展览 | 演唱会 | 热门 | 最[佳火] | 排[行名] | 冠军 | 销量
    | (?<!终)奖(?!金) | 融资 | 裁员 | 财报 | 利率 | 漏洞 | 事故 | 有(?:哪些|什么)(?:新|好|重|值得)
    | ^(?:(?:over|in)\ )?(?:the\ )?<.*>(?:\ in\ \w+|\?)?$ | ^what(?:'s|\ is|\ did|\ has)\ .*>\??$
    | ^(?:\S+\ ){{1,3}}<(?:this\ week|.*24\ hours)>\??$
"""

_FINANCE = r"""
    \b(?: stock\ (?:prices?|markets?|quotes?|futures|forecast|news|today) | share\ price | ipo
        | stocks(?=.*\b(?:today|this\ week|now|to\ buy|to\ watch)\b) | market\ cap
        | earnings\ (?:calls?|reports?|results?) | quarterly\ earnings | dividend\ yield
        | (?:bond|treasury)\ yields? | s&p\ 500 | dow\ jones | financ(?:e|ial)\ news )\b
    | 股票 | 股价 | 股市 | 财报 | 财经(?!大学|学院|类|政法) | \ba股 | [港美]股(?![东份]) | 上证指数
    | 基金(?:净值|行情) | 金融(?:新闻|市场|资讯)
"""
# Read in the query's own case: "NVDA stock" is a share, and "veal stock" is not.
_TICKER = r"\b(?!(?:CPU|GPU|RAM|RTX|SSD|OEM|PS|IKEA|LEGO)\b) [A-Z]{2,5}\ stock\b"
_NEWS = r"(?<![./_-])\b(?:news|headlines)\b(?![./_-][a-z])|(?<![创更])新闻|要闻|资讯|头条|最新消息"
# These read a query whose topic word is replaced by "§". A topic needs a word for "now" beside
# that word, or else a query that asks for the thing itself, as "AI news" does.
_WANTS_CURRENT = r"""
    \b(?:latest|breaking|recent|live|current)\ (?:\S+\ ){0,2}§
    | §.*(?:\b(?:now|latest|today)|\ 最新)$
    | (?:最新|最近|近期|实时|现在).{0,8}§(?:$|[ 有是多怎行走解])
"""
_ASKS_FOR_IT = r"""
      ^(?:(?:what's|what\ is|any|\w+\ me)\ )?(?:the\ )?§(?:$|\ (?:about|on|from|for|of(?!\ the))\b)
    | ^(?:what's\ (?:in\ )?|what\ is\ |how\ is\ )?(?:the\ )?
        (?:(?!(?:wh(?:o|y|at|en|ere|ich)|how|is|are|does|do|an?|the|of|on|in|to|for)\ )\S+\ ){0,4}
        §(?:\ (?:news|price|updates?|roundup|analysis|doing|q[1-4]|[0-9]{4}))*[.?]?$
"""
_ASKS_FOR_IT_IN_CHINESE = r"""
    ^(?!.*(?:如何|为何|谁|第一|(?:怎[么样]|(?<!有)什么|是).*§)) .{0,16}§
    \ ?(?:新闻|资讯|行情|走势|价格|汇总|是?多少|怎么样|有哪些)?(?:\ \S{1,4})?\??$
"""


# Longer queries are pasted text, whose "yesterday" is not the searcher's.
_MAX_QUERY_CHARS = 300
_MAX_DAYS = 5 * 366

# Every cue holds one of these, and most queries hold none, so they cost a single scan.
_HINT = re.compile(
    "to(?:day|night)|yesterday|this|last|past|news|headlines|stock|share|ipo|market|earnings|yield"
    "|s&p|dow |[今昨本这上去近内来闻讯条息股财金]"
)
_PERIOD = f"{_COUNTED_PERIOD}|{_NAMED_PERIOD}"
_YEAR = r"(?<![0-9])(?:1[5-9]|20)[0-9]{2}(?![0-9])"
_UNIT_HOURS = {
    **dict.fromkeys(("hour", "小时"), 1),
    **dict.fromkeys(("day", "天", "日"), 24),
    **dict.fromkeys(("week", "周", "星期"), 24 * 7),
    **dict.fromkeys(("month", "月"), 24 * 30.44),
    **dict.fromkeys(("year", "年"), 24 * 365.25),
}
_NUMBERS: dict[str, float] = {
    word: value
    for words in ("two three four five six seven eight nine ten", "二 三 四 五 六 七 八 九")
    for value, word in enumerate(words.split(), 2)
} | {"twelve": 12, "few": 5, "一": 1, "两": 2, "半": 0.5, "几": 5}


@dataclass(frozen=True, slots=True)
class Intent:
    """Each guess, with the words that led to it."""

    period: Period | None = None
    period_words: str = ""
    topic: Topic | None = None
    topic_words: str = ""


NO_INTENT = Intent()


def language_by_script(text: str) -> str | None:
    """Japanese, Korean or Chinese, where the script gives it away."""
    if text.isascii():
        return None
    if re.search("[\u3041-\u3096\u30a1-\u30fa]", text):  # Kana
        return "ja"
    if re.search("[\uac00-\ud7a3]", text):  # Hangul
        return "ko"
    return "zh" if re.search("[\u4e00-\u9fff]{2}", text) else None


def read_intent(query: str, today: datetime.date) -> Intent:
    if len(query) > _MAX_QUERY_CHARS:
        return NO_INTENT
    cased = " ".join(unicodedata.normalize("NFKC", query).replace("’", "'").split())
    text = cased.lower()
    if not _HINT.search(text):
        return NO_INTENT
    text = _compiled(_NAMES).sub("…", text)
    period, period_words = _read_period(text, today)
    topic, topic_words = _read_topic(text, cased, today.year, dated=bool(period))
    if (period or topic) and _find(_TIMELESS, text):
        return NO_INTENT
    return Intent(period, period_words, topic, topic_words)


def _read_topic(text: str, cased: str, year: int, *, dated: bool) -> tuple[Topic | None, str]:
    finance = _find(_FINANCE, text) or ("stock" in text and _find(_TICKER, cased))
    if not (cue := finance or _find(_NEWS, text)):
        return None, ""
    around = text.replace(cue[0].lower(), "§", 1)
    asks = _ASKS_FOR_IT if cue[0].isascii() else _ASKS_FOR_IT_IN_CHINESE
    current = dated or _find(_WANTS_CURRENT, around) or _find(asks, around)
    if not current or _find(_NOT_A_TOPIC, text) or _names_year_before(year - 1, text):
        return None, ""
    return "finance" if finance else "news", cue[0]


def _read_period(text: str, today: datetime.date) -> tuple[Period | None, str]:
    mentions = list(_compiled(_PERIOD).finditer(text))
    periods = {_period_of(mention, today) for mention in mentions}
    # Two periods, as in "this year and last year", are not a request for either.
    period = periods.pop() if len(periods) == 1 else None
    if not period or not period.start:
        return None, ""
    if _find(_NOT_ABOUT_PAGES, text) or _names_year_before(period.start.year, text):
        return None, ""
    return period, mentions[0][0]


def _names_year_before(year: int, text: str) -> bool:
    return any(int(named) < year for named in _compiled(_YEAR).findall(text))


def _period_of(mention: re.Match[str], today: datetime.date) -> Period | None:
    text = mention.string
    before, after = text[max(0, mention.start() - 12) : mention.start()], text[mention.end() :]
    subjects = _HAPPENS_DAILY if mention["day_0"] or mention["day_1"] else _REPORTED
    around = f"{text[: mention.start()]}<{mention[0]}>{after}"
    unit = mention["unit"] or mention["zh_unit"] or mention["within_unit"]
    is_spoiled = _find(_SPOILS_BEFORE, before.removesuffix("the ") if unit else before)
    if is_spoiled or _compiled(_SPOILS_AFTER).match(after) or not _find(subjects, around):
        return None
    if unit:
        count = mention["count"] or mention["zh_count"] or mention["within_count"] or "1"
        hours = _number(count) * _UNIT_HOURS[unit]
        days = int(hours // 24 if hours > 24 * 7 else -(-hours // 24))
        return Period.last(days, today) if 0 < days <= _MAX_DAYS else None
    named, ago = cast("tuple[TimeRange, str]", str(mention.lastgroup).split("_"))
    return Period.rolling(named, today) if ago == "0" else Period(_start_of_previous(named, today))


def _start_of_previous(unit: TimeRange, today: datetime.date) -> datetime.date:
    """A period gets no end, since much of what happened in it is reported afterwards."""
    if unit == "day":
        return today - datetime.timedelta(1)
    if unit == "week":
        return today - datetime.timedelta(today.weekday() + 7)
    if unit == "month":
        return (today - datetime.timedelta(today.day)).replace(day=1)
    return datetime.date(today.year - 1, 1, 1)


def _number(word: str) -> float:
    """Zero for a run of numerals that is no number, such as 三五 ("a few")."""
    if word.isdecimal():
        return int(word)
    tens, ten, ones = word.partition("十")
    if ten:
        return 10 * _NUMBERS.get(tens or "一", 0) + _NUMBERS.get(ones, 0)
    return _NUMBERS.get(word, 0)


def _find(pattern: str, text: str) -> re.Match[str] | None:
    return _compiled(pattern).search(text)


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compiled at first use, which spares a short-lived command most of them."""
    return re.compile(pattern, re.VERBOSE | re.ASCII)
