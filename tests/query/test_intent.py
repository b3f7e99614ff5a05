from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchpool.query.dates import Period
from searchpool.query.intent import NO_INTENT, read_intent

TODAY = date(2026, 9, 16)  # a Wednesday

PERIODS = {
    Period.rolling("day", TODAY): """
        AI news today; what happened today; today's weather in Paris; Bitcoin price TODAY
        today’s headlines; outages in the last 24 hours; who won tonight; 今天的新闻; 北京今天天气
        今天有什么大事; 我想看今天的新闻
        今日金价; 过去24小时的地震; 24小时内的新闻""",
    Period.rolling("week", TODAY): """
        rust releases this week; papers from the past week; CVEs in the last 7 days; 本周大事
        what changed in the last week; 这周的电影; 最近一周的论文; 近一周 大模型; 过去7天; 近七天
        OpenAI this week; what did the Fed do this week
        这个星期的比赛; 日本本周天气; 最近７天的漏洞; this week's top papers""",
    Period.rolling("month", TODAY): """
        games out this month; layoffs over the past month; last 30 days LLM papers; 本月新番
        这个月的展览; 最近一个月的论文; 近30天; 近三十天""",
    Period.rolling("year", TODAY): """
        best laptops this year; breaches in the past 12 months; over the last year in robotics
        今年的诺贝尔奖; 最近一年的进展; 今年 2026 高考政策""",
    Period(
        date(2026, 9, 13)
    ): "last 3 days; past three days; 最近三天; 近3天; 3天以来; past 72 hours",
    Period(date(2026, 9, 2)): "past two weeks in Ukraine; 最近两周; 近十四天",
    Period(date(2026, 3, 18)): "papers of the last 6 months; 近半年的融资",
    Period(date(2026, 9, 15)): "who won yesterday; 昨天的比赛结果; earthquake last night",
    Period(date(2026, 9, 7)): "outages last week; 上周的发布会; 上个星期的票房",
    Period(date(2026, 8, 1)): "layoffs last month; 上个月的销量; 上月CPI",
    Period(date(2025, 1, 1)): """
        best films last year; last year's winner; 去年的票房; layoffs since last year
        去年以来的政策; most popular dog name last year""",
}

NO_PERIOD = """
    最近两天嗓子疼是什么原因; 本月已有凭证不能反结账; old tax forms from past years
    results from past years; headache for the past 3 days; 最近三天屁股疼; 上个月工资没发
    I upgraded last week and pip fails; docker stopped working since last week; git log last week
    find files modified in last 24 hours; when is Easter this year; past year papers JEE
    Last Night in Soho release; 我上周升级了系统; 去年买的手机发热怎么办; 今年30岁如何转行
    learn rust in 30 days; 30 day challenge; 100 days of code; latest python version; recent papers
    USA Today subscription; Psychology Today anxiety; is latin still spoken today; Today show news
    how to get today's date in python; date.today() returns wrong results; TODAY() function results
    sql orders last 30 days; pandas filter last month
    excel sum this year; moment.js get last week date
    last year of college; my last week at work; the last days of Rome; last 100 days of WWII
    Last Week Tonight episodes; This Week in Rust; the last week; Yesterday Beatles chords
    yesterday lyrics; this year vs last year; hotter than last year; before last year
    prices compared with last year; top films this year 2019; last 99999999999 days; last 0 days
    past 50 years climate; "this week" magazine; past tense of go
    last_week variable; last minute flights
    https://example.com/today/news; up to this week; Picasso's last year; second to last week
    日本周边游; 今日头条; 今日头条新闻推荐; 基本周期; 样本周期
    资本周转率; 版本周期; 成本月度分析; 日本月薪
    登上月球; 海上月亮; 晚上周边好玩的; 爱上周杰伦
    这周围有什么; 如今年轻人; 过去年轻的时候; 失去年终奖
    如今天气越来越热; 当今日本股市; 历史上的今天发生了什么; 今天吃什么; 30天学会Python; 7天内退货
    30天内学会英语; 将近3天没睡; 附近三日游; 近3日游路线
    java获取上个月第一天; 今年和去年; 比去年增长
    去年同期; 《去年在马里昂巴德》; 上上周; 上上个月; 去年之前的政策; 近三五天; 今天的英语怎么说
"""

TOPICS = {
    "news": """
        news about the strike; latest news Ukraine; 最近一周的新闻; 最近有什么新闻
        US news; 操作系统新闻
        AI news; Ukraine headlines; breaking news Japan; 科技新闻
        AI资讯; 今天的头条; OpenAI最新消息""",
    "finance": """
        Tesla stock price; NVDA stock; tech stocks today; what is the share price of Nvidia
        stock market news; Stripe IPO; Apple earnings call
        茅台股价; A股行情; 美股新闻; 财经新闻; 腾讯财报""",
    None: """
        who founded cable news network; 某某新闻出版局官网; falling stocks of cod
        why do stocks split; 1929 stock market; effects of social media on news; 如何看懂财报
        GPU stock tracker; stocks and flows; IPO model; 新闻推荐系统
        chicken stock recipe; stock photos; PS5 in stock
        stock android; HD stock footage; fish stocks
        Hacker News clone; Hacker News; fake news detection; news api; newsletter tools; Fox News
        how to write headlines; news.ycombinator.com; NEWS.md format; stock price prediction LSTM
        personal finance books; what is an IPO; best time to buy and sell stocks leetcode
        Linux 基金会; 今日头条; 新闻学专业; 上海财经大学; 股票数据接口; 国家自然科学基金; 金融学考研
        银行情况; 新闻稿怎么写; 头条号注册; 资讯安全""",
}


def each(text):
    return [query.strip() for query in text.replace("\n", ";").split(";") if query.strip()]


def rows(table):
    return [(query, expected) for expected, text in table.items() for query in each(text)]


@pytest.mark.parametrize(("query", "period"), rows(PERIODS | {None: NO_PERIOD}))
def test_a_period_is_inferred_on_clear_evidence_only(query, period):
    assert read_intent(query, TODAY).period == period


@pytest.mark.parametrize(("query", "topic"), rows(TOPICS))
def test_a_topic_is_inferred_on_clear_evidence_only(query, topic):
    assert read_intent(query, TODAY).topic == topic


def test_pasted_text_is_not_read():
    assert read_intent("The news this week was long. " * 20, TODAY) == NO_INTENT


@given(st.dates(date(2000, 1, 1), date(2100, 1, 1)))
def test_past_periods_start_with_their_calendar_unit(today):
    week = read_intent("上周", today).period
    assert week.start.isoweekday() == 1
    assert 7 <= (today - week.start).days <= 13
    month = read_intent("last month", today).period
    assert month.start == (today.replace(day=1) - timedelta(1)).replace(day=1)


PIECES = [
    *("last ", "past ", "this ", "week", "day", "year", "最近", "个月", "新闻", "9999"),
    *"s 近十半两几天年上本周内07İ《",
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text())
def test_any_inferred_period_lies_in_the_recent_past(query):
    if period := read_intent(query, TODAY).period:
        assert date(2021, 9, 1) <= period.start <= (period.end or TODAY) <= TODAY
