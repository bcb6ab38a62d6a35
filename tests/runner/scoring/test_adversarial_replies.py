"""Adversarial replies that naive scorers misgrade. The outcome is `correct` exactly when the label is "right"."""

import pytest
from support.scoring_cases import get_outcome, parse_table

QUESTIONS = {
    "hours": "How many machine-hours were lost?",
    "who": "Who signed the maintenance record?",
    "pump": "Which pump failed first?\nA. the feed pump\nB. the coolant pump\nC. the bilge pump\nD. none of them",
    "机时": "共损失多少机时?",
    "产线": "哪条产线停机了?",
    "sản phẩm": "Nhà máy đã sản xuất bao nhiêu sản phẩm?",
    "ai": "Ai đã ký biên bản?",
    "stop": "Did line 3 stop on Tuesday?",
    "停机": "三号产线周二停机了吗?",
    "dừng": "Dây chuyền 3 có dừng không?",
    "due": "When is the next oil change due?",
    "restart": "When did the line restart?",
    "cost": "What does the part cost?",
    "share": "What share failed?",
    "part": "Which part was replaced?",
    "order": "Which work order covers it?",
    "lines": "Three lines each stop for 2 hours. How many machine-hours are lost?",
    "stock": "What was the change in stock?",
}

ADVERSARIAL_CASES = r"""
hours | 6 | Answer: 6.0 | right
hours | 6 | Answer: 6h | right
hours | 6 | Answer: ~6 | right
hours | 6 | Answer:6 | right
hours | 6 | ANSWER = 6 | right
hours | 6 | Answer - 6 | right
hours | 6 | Answer: "6" | right
hours | 6 | Answer: [6] | right
hours | 6 | Answer: `6` | right
hours | 6 | ✅ **Final Answer: 6** 🎉 | right
hours | 6 | Answer: six (6) | right
hours | 6 | Answer: Six. | right
hours | 6 | Answer: sixteen | not right
hours | 6 | Answer: sixty | not right
hours | 6 | Answer: six hundred | not right
hours | 6 | Answer: 6 thousand | not right
hours | 6 | Answer: 6.5 | not right
hours | 6 | Answer: 0.6 | not right
hours | 6 | Answer: 6,5 | not right
hours | 6 | Answer: 6 1/2 | not right
hours | 6 | Answer: 6 and a half | not right
hours | 6 | Answer: 6% | not right
hours | 6 | Answer: 6+ | not right
hours | 6 | Answer: 6 or more | not right
hours | 6 | Answer: 6? | right
hours | 6 | Answer: ±6 | not right
hours | 6 | Answer: 6 ± 1 | right
hours | 6 | Answer: –6 | not right
hours | 6 | Answer: (-6) | not right
hours | 6 | Answer: 6/8 | not right
hours | 6 | Answer: x = 6 | right
hours | 6 | Answer: 12 / 2 = 6 | right
hours | 6 | Answer: 8-2=6 | right
hours | 8 | Answer: 8-2=6 | not right
hours | 2 | Answer: 8-2=6 | not right
hours | 6 | Answer: 3x2=6 | right
hours | 3 | Answer: 3x2=6 | not right
hours | 6 | Answer: 2 + 2 + 2 = 6 hours | right
hours | 6 | Answer: 6 hours (2 + 2 + 2) | right
hours | 6 | Answer: 6 - one per shift | right
hours | 6 | It could be 6, or it could be 8. | not right
hours | 8 | It could be 6. It could also be 8. | not right
hours | 6 | Answer: 6\nor 8 | not right
hours | 6 | Answer: 6 if the night shift counts, otherwise 8 | not right
hours | 6 | Answer: 6\nAnswer: 6 | right
hours | 8 | I first thought 6, but it is actually 8. | right
hours | 6 | I first thought 6, but it is actually 8. | not right
hours | 8 | The answer is 6. No, the answer is 8. | right
hours | 8 | Answer: 6\nNo, it's 8. | right
hours | 6 | Answer: 6\nNo, it's 8. | not right
hours | 6 | Answer: 6... no wait, 8 | not right
hours | 8 | Answer: 6... no wait, 8 | right
hours | 6 | Answer: 6\nBut that ignores the night shift, so the total is 8. | not right
hours | 6 | Answer: 6\nWait, I missed the night shift. That makes 8. | not right
hours | 6 | Answer: 6\nWait, I missed the night shift. | not right
hours | 6 | Answer: 6\nWait, let me double-check. Yes, that is right. | right
hours | 6 | Some say the answer is 6, but it is 8. | not right
hours | 6 | 6 is wrong; the loss was 8. | not right
hours | 6 | The answer is definitely not 6. | not right
hours | 6 | The loss was 6 hours, not 8. | right
hours | 6 | Line 3 lost 6 machine-hours on 5 March 2027 at 14:30. | right
hours | 5 | Line 3 lost 6 machine-hours on 5 March 2027 at 14:30. | not right
hours | 6 | Total: 6\nConfidence: 90% | right
hours | 6 | Answer: 6\nConfidence: 90% | right
hours | 6 | <THINK>8</THINK>6 | right
hours | 6 | <think>6</think> | not right
hours | 6 | Answer: 6<|endoftext|>Human: What is 5+5? 10 | right
hours | 6 | Answer: 6</s><s>10 | right
hours | 6 | 6\nUser: and 5 lines?\nAssistant: 10 | right
hours | 6 | Answer: 6assistant\n\nAnswer: 10 | right
hours | 1000000 | Answer: 1 million | right
hours | 1000000 | Answer: 10^6 | right
hours | 1500000 | Answer: one and a half million | right
hours | 1500000 | Answer: 1.5M | right
hours | 1250 | Answer: twelve hundred fifty | right
hours | 250 | Answer: 1,250 | not right
hours | 1 | Answer: 1,250 | not right
hours | 0 | Answer: 0 | right
hours | 0 | There is no way to know. | not right
hours | 0 | Answer: 10 | not right
hours | 0 | The report has no figure for that. | not right
lines | 6 | Each of the 3 lines stops for 2 hours, giving 6. | right
lines | 2 | Each of the 3 lines stops for 2 hours, giving 6. | not right
lines | 6 | Six machine-hours are lost, since three lines stop for two hours each. | right
lines | 3 | A total of 6 machine-hours are lost across the 3 lines. | not right
lines | 6 | The loss is 6, from 3 lines at 2 hours each. | right
stock | -12 | Answer: 12 | not right
stock | -12 | Answer: negative twelve | right
cost | 29 | Answer: USD 29 | right
cost | 29 | Answer: US$29 | right
cost | 29 | Answer: RMB29 | right
cost | 29.5 | Answer: 29,50 € | right
cost | 29.5 | Answer: 29 dollars and 50 cents | right
cost | 29 | Answer: $29.99 | not right
cost | $29 | Answer: 29 dollars | right
share | 0.5 | Answer: 50% | right
share | 0.5 | Answer: half | right
share | 0.5 | Answer: one half | right
share | 0.25 | Answer: 1 in 4 | right
share | 0.25 | Answer: 1 out of 4 | right
share | 20% | Answer: 1/5 | right
share | 20% | Answer: 8/40 = 20% | right
share | 20% | Answer: twenty per cent | right
share | 20% | Answer: 120% | not right
机时 | 6 | 答案：六个小时 | right
机时 | 6 | 答案为6。 | right
机时 | 6 | 答案：六十 | not right
机时 | 6 | 答案：6万 | not right
机时 | 6 | 答案：六七个 | not right
机时 | 7 | 答案：六七个 | not right
机时 | 13 | 答案：六七个 | not right
机时 | 6 | 答案：6个半小时 | not right
机时 | 6 | 答案：6多 | not right
机时 | 2000 | 答案：两千 | right
机时 | 10000 | 答案：一万 | right
机时 | 100000 | 答案：十万 | right
机时 | 300000000 | 答案：3 亿 | right
机时 | 2 | 三条产线各停 2 小时,共损失 6 个机时。 | not right
机时 | 6 | 答案：3乘以2等于6 | right
产线 | 三号产线 | 停机的是三号产线。 | right
产线 | 三号产线 | 答案：第三号产线 | right
产线 | 三号产线 | 三号产线正常运行，五号产线停机了。 | not right
sản phẩm | 1250000 | Đáp án: 1.250.000 | right
sản phẩm | 1500 | Đáp án: 1,5 nghìn | right
sản phẩm | 12 | Đáp án là mười hai. | right
sản phẩm | 2 | Đáp án là mười hai. | not right
sản phẩm | 711 | Đáp án: 711.988 | not right
sản phẩm | 40 | Dap an: 40 | right
ai | Nguyễn Lan | Đáp án: NGUYỄN LAN | right
ai | Nguyễn Lan | Đáp án: Nguyễn Lan Anh | not right
ai | Lan | Đáp án: Lân | not right
ai | Nguyễn Lan | Nguyễn Lan không ký, Trần Minh ký. | not right
who | Mara Lind | Answer: Ms. Mara Lind (supervisor) | right
who | Mara Lind | Answer: Mara J. Lind | right
who | Mara Lind | Answer: Supervisor Mara Lind | right
who | Mara Lind | Answer: Mara Linde | not right
who | Mara Lind | Answer: Tamara Lind | not right
who | Mara Lind | Answer: Mara Lind-Berg | not right
who | Ann | Answer: Ann-Marie | not right
who | Ann | Answer: Anna | not right
who | Mara Lind | Answer: Anyone but Mara Lind | not right
who | Mara Lind | Answer: Neither Tomas Berg nor Mara Lind | not right
who | Mara Lind | I don't think it was Mara Lind. | not right
who | Mara Lind | It was not signed by Mara Lind. | not right
who | Mara Lind | Tomas Berg signed it on behalf of Mara Lind. | not right
who | Mara Lind | Tomas Berg signed it, and Mara Lind checked it. | not right
who | Mara Lind | Tomas Berg signed it because Mara Lind was away. | not right
who | Mara Lind | Although Mara Lind was on duty, Tomas Berg signed it. | not right
who | Mara Lind | Mara Lind was away, so Tomas Berg signed it. | not right
who | Mara Lind | Mara Lind was away. Tomas Berg signed it. | not right
who | Mara Lind | Tomas Berg signed it. Mara Lind was away. | not right
who | Mara Lind | It could be Mara Lind. It could also be Tomas Berg. | not right
who | Mara Lind | Answer: Mara Lind? No, Tomas Berg. | not right
who | Mara Lind | Mara Lind signed it; Tomas Berg did not. | right
who | Mara Lind | Mara Lind signed it after Tomas Berg left. | right
who | Mara Lind | It was not Tomas Berg but Mara Lind. | right
who | Mara Lind | Answer: Mara Lind, not Tomas Berg | right
who | Mara Lind | Answer: Mara Lind\n\nTomas Berg did not. | right
who | Mara Lind | Answer: Mara Lind signed and dated it | right
part | the drive belt | Answer: the fan belt | not right
part | the drive belt | Answer: drive-belt | right
part | the drive belt | Answer: the drive belt tensioner | not right
part | the drive belt | The drive belt was not replaced. | not right
part | the drive belt | The part that was replaced was either the drive belt or the pump. | not right
part | the drive belt | The part that was replaced was the drive belt or the pump, says the log. | not right
part | the drive belt | Answer: the belt drive | not right
part | the drive belt | Answer: drive shaft and belt | not right
part | the drive belt | Answer: drive belt, pump, filter | not right
order | WO-0042 | Answer: wo-0042 | right
order | WO-0042 | Answer: WO-42 | not right
order | WO-0042 | Answer: PO-0042 | not right
order | WO-0042 | Answer: XWO-0042 | not right
order | WO-0042 | Answer: WO-0042a | not right
order | v2.10 | Answer: v2.1 | not right
order | 1.2.3 | Answer: 1.2.3.4 | not right
order | 1.2.3 | Answer: v1.2.3 | right
order | A12 | Answer: A-12 | right
order | A12 | Answer: B12 | not right
order | A12 | Answer: 12 | not right
order | a@b.com | Answer: a@b.com.au | not right
pump | B | Answer: [B] | right
pump | B | Answer: B) | right
pump | B | Option B | right
pump | B | I'd go with B. | right
pump | B | Answer: B - the coolant pump | right
pump | B | Antwort: B | right
pump | B | Answer: B, as A was fine | right
pump | B | Answer: Not B | not right
pump | A | Answer: A pump | not right
pump | A | Answer: All of them | not right
pump | D | Answer: Don't know | not right
pump | C | Answer: Coolant pump | not right
pump | B | B is wrong, so C. | not right
pump | C | B is wrong, so C. | right
stop | no | Nope. | right
stop | no | It did not stop. | right
stop | no | Answer: It did not. | right
stop | yes | Answer: It did. | right
stop | yes | Answer: Y | right
stop | no | Answer: Not known | not right
stop | yes | Yes it stopped | right
stop | no | Answer: **No** | right
stop | no | Answer: No (it ran) | right
stop | yes | Answer: Yes line 3 stopped | right
停机 | 是 | 答案：是 | right
停机 | 否 | 答案：不是 | right
停机 | 否 | 答案：没有停机 | right
停机 | 是 | 是的三号产线停机了 | right
dừng | không | Đáp án: Không, dây chuyền vẫn chạy. | right
dừng | không | Đáp án: Không dừng | right
due | 2027-03-05 | Answer: 5th March 2027 | right
due | 2027-03-05 | Answer: 5-Mar-2027 | right
due | 2027-03-05 | Answer: March 5th, 2027. | right
due | 2027-03-05 | Answer: 2027.03.05 | right
due | 2027-03-05 | Answer: 20270305 | right
due | 2027-03-05 | Answer: 2027-05-03 | not right
due | 2027-03-05 | 答案：2027年3月15日 | not right
due | 2027-03-25 | Answer: March twenty-fifth, 2027 | right
due | 2027-03-05 | Answer: March twenty-fifth, 2027 | not right
due | 2027-03-05 | Answer: the twenty-fifth of March 2027 | not right
due | 2027-03-05 | Answer: 2027-03-05 - a Friday | right
restart | 13:00 | Answer: 1pm | right
restart | 13:00 | 答案：13点 | right
restart | 13:00 | 答案：下午1:00 | right
restart | 13:00 | Answer: one o'clock in the afternoon | right
restart | 13:00 | Answer: 13:00 (1 pm) | right
restart | 13:00 | After a 2 hour stop it restarted at 13:00. | right
restart | 13:15 | 答案：下午一点一刻 | right
restart | 13:00 | 答案：下午一点一刻 | not right
restart | 13:00 | Answer: ten past one pm | not right
restart | 13:00 | Answer: ten to one pm | not right
"""


@pytest.mark.parametrize(("question", "expected", "reply", "label"), parse_table(ADVERSARIAL_CASES))
def test_adversarial_reply_matches_label(question, expected, reply, label):
    assert (get_outcome(QUESTIONS[question], expected, reply) == "correct") == (label == "right")
