"""Verbose replies typical of small models, each with its acceptable outcomes. All are model-labelled."""

import pytest
from support.scoring_cases import get_outcome, parse_table

QUESTIONS = {
    "who": "Who signed the maintenance record?",
    "谁": "谁签署了维修记录？",
    "ai": "Ai đã ký biên bản bảo trì?",
    "part": "Which part was replaced?",
    "city": "In which city is the plant?",
    "hours": "Three lines each stop for 2 hours. How many machine-hours are lost?",
    "left": "A store had 50 filters and used 38. How many filters are left?",
    "change": "Stock went from 50 to 38 or 62. What was the change in stock?",
    "fall": "By how much did the stock fall?",
    "变化": "库存的变化量是多少？",
    "thay đổi": "Tồn kho thay đổi bao nhiêu?",
    "货款": "不含运费，手套的货款一共多少元？",
    "箱": "仓库有50箱，运走38箱，还剩多少箱？",
    "thùng": "Kho có 50 thùng, đã xuất 38 thùng. Kho còn lại bao nhiêu thùng?",
    "cost": "What does the order cost in dollars?",
    "share": "What percentage of the parts failed?",
    "pump": "Which pump failed first?\nA. the feed pump\nB. the coolant pump\nC. the bilge pump\nD. the fuel pump",
    "stop": "Did line 3 stop on Tuesday?",
    "停机": "三号产线周二停机了吗？",
    "dừng": "Dây chuyền 3 có dừng không?",
    "due": "When is the next oil change due?",
    "restart": "When did the line restart?",
    "colours": "Which colours are in stock?",
    "order": "Which work order covers it?",
    "json": "Give the count as JSON.",
    "nationality": "What nationality is the driver?",
    "curious": "What was curious about him?",
    "which pump": "Which pump failed?",
    "either": "Which failed first, the belt or the bearing?",
    "river": "Which river runs past the plant?",
    "refused": "Who refused to sign?",
    "engineer": "Which engineer signed it?",
    "older": "Is line 3 older than line 4?",
    "手套": "手套45盒，每盒14元，运费30元。不含运费，手套的货款一共多少元？",
}
DECLARED_TYPES = {"colours": "list"}

CASES = r"""
who | Mara Lind | The signer was not the supervisor, Mara Lind. | wrong review
who | Mara Lind | It wasn't signed by the night supervisor, Mara Lind. | wrong review
who | Mara Lind | It was not supervisor Mara Lind. | wrong review
who | Mara Lind | It was not Ms. Mara Lind. | wrong
who | Mara Lind | It was not the supervisor (Mara Lind). | wrong review
who | Mara Lind | It was definitely not Tomas Berg, Mara Lind signed it. | correct
who | Mara Lind | It was not the supervisor, but Mara Lind. | correct
who | Mara Lind | It was signed by the supervisor, Mara Lind. | correct
who | Mara Lind | It was none other than Mara Lind! | correct
who | Mara Lind | No one other than Mara Lind signed it. | correct
who | Mara Lind | Sure! Based on the log, **Mara Lind** signed it. Let me know if you need more! | correct
who | Mara Lind | I don't think Mara Lind signed it. | wrong
who | Mara Lind | I doubt that Mara Lind signed it. | wrong review
who | Mara Lind | There is no evidence that Mara Lind signed it. | wrong review
who | Mara Lind | Mara Lind refused to sign it. | wrong review
who | Mara Lind | Mara Lind, the supervisor, did not sign it. | wrong review
who | Mara Lind | Mara Lind was supposed to sign it, but Tomas Berg did. | wrong review
who | Mara Lind | Tomas Berg signed it in place of Mara Lind. | wrong review
who | Mara Lind | Tomas Berg, who reports to Mara Lind, signed it. | wrong review
who | Mara Lind | According to Mara Lind, Tomas Berg signed it. | wrong review
who | Mara Lind | According to Tomas Berg, Mara Lind signed it. | correct
who | Mara Lind | It was signed by the assistant of Mara Lind. | wrong review
who | Mara Lind | Was it Mara Lind? No, it was Tomas Berg. | wrong review
who | Mara Lind | You might think it was Mara Lind, but it was Tomas Berg. | wrong review
who | Mara Lind | At first I thought it was Mara Lind. It was Tomas Berg. | wrong review
who | Mara Lind | It is unclear whether Mara Lind signed it. | wrong review no_answer
who | Mara Lind | Mara Lind signed it, not Tomas Berg. | correct
who | Mara Lind | Mara Lind, who reports to Tomas Berg, signed it. | correct
who | Mara Lind | Answer: Lind, Mara | correct
who | Mara Lind | Answer: Tomas Berg (not Mara Lind) | wrong
who | Mara Lind | Answer: Tomas Berg\n\nMara Lind only checked it. | wrong
谁 | 王芳 | 签字的不是主管王芳。 | wrong review
谁 | 王芳 | 签字的不是李明，是王芳。 | correct
谁 | 王芳 | 签字的不是李明而是王芳。 | correct
谁 | 王芳 | 李明代替王芳签署了记录。 | wrong review
谁 | 王芳 | 王芳拒绝签署。 | wrong review
谁 | 王芳 | 好的！根据记录，是**王芳**签署的。 | correct
ai | Trần Lan | Người ký không phải là bà Trần Lan. | wrong
ai | Trần Lan | Không phải quản đốc Trần Lan. | wrong review
ai | Trần Lan | Lê Minh đã ký thay cho Trần Lan. | wrong review
ai | Trần Lan | Không phải Lê Minh mà là Trần Lan. | correct
ai | Trần Lan | Theo biên bản, bà Trần Lan đã ký. | correct
part | drive belt | They did not replace the drive belt. | wrong review
part | drive belt | They didn't need to replace the drive belt. | wrong review
part | drive belt | Everything apart from the drive belt was replaced. | wrong review
part | drive belt | The drive belt was fine; the bearing was replaced. | wrong review
part | drive belt | The worn drive belt was replaced. | correct
part | drive belt | It didn't take long to replace the drive belt. | correct
city | Oslo | The plant is no longer in Oslo. | wrong
city | Oslo | The plant is not located in Oslo. | wrong
city | Oslo | The plant is in Bergen, far from Oslo. | wrong review
city | Oslo | The plant is in Oslo, Norway. | correct
city | São Paulo | It's in Sao Paulo. | correct
hours | 6 | Great question! 3 × 2 = 6, so **6 machine-hours** are lost. Hope this helps! | correct
hours | 6 | Each line loses 2 hours, and there are 3 lines, giving 6 machine-hours. | correct
hours | 6 | You might expect 6, but the real loss is 8 machine-hours. | wrong review
hours | 6 | It isn't 6. | wrong
hours | 6 | The loss is not exactly 6 hours. | wrong review
hours | 6 | The loss doesn't equal 6. | wrong
hours | 6 | Answer: 6 (3 lines × 2 hours) | correct
hours | 6 | Answer: 6 per line, 18 in total | wrong review
hours | 18 | Answer: 6 per line, 18 in total | correct
hours | 6 | Answer: 6\n\nIf a fourth line stopped, it would be 8. | correct
hours | 6 | 6 machine-hours are lost. If a fourth line stopped, it would be 8. | correct
hours | 8 | 6 machine-hours are lost. If a fourth line stopped, it would be 8. | wrong review
hours | 6 | Answer: 6\nConfidence: 95% | correct
hours | 6 | The loss is 6 machine-hours. Confidence: 95% | correct
hours | 6 | Answer: nearly 6 | correct review
hours | 6 | Answer: -6 | wrong
left | 12 | 50 - 38 = 12 filters are left. | correct
left | 12 | There are 12 filters left out of the original 50. | correct
left | 12 | After using 38 of its 50 filters, the store has 12. | correct
left | 12 | A dozen filters are left. | correct
left | 38 | After using 38 of its 50 filters, the store has 12 filters left. | wrong
left | 12 | 50 - 38 = 22. So 22 filters are left. | wrong
left | 12 | 50 - 38 = 12. Check: 12 + 38 = 50. | correct
left | 50 | 50 - 38 = 12. Check: 12 + 38 = 50. | wrong review
left | 12 | 12 filters are left. To verify, 12 + 38 = 50. | correct
change | 12 | Answer: a decrease of 12 | wrong review
change | 12 | The stock fell by 12 units. | wrong review
change | 12 | Answer: 12 fewer | wrong review
change | 12 | Answer: an increase of 12 | correct
change | +12 | Answer: a decrease of 12 | wrong
change | -12 | Answer: a decrease of 12 | correct
change | -12 | The stock dropped by 12 units. | correct
change | -12 | Answer: an increase of 12 | wrong
change | -12 | Answer: a decrease of -12 | correct
change | -12 | The stock fell to 12. | wrong review
fall | 12 | It fell by 12. | correct
fall | 12 | It rose by 12. | wrong review
变化 | 12 | 库存减少了12件。 | wrong review
变化 | -12 | 库存减少了12件。 | correct
变化 | 12 | 库存增加了12件。 | correct
thay đổi | 12 | Tồn kho giảm 12 thùng. | wrong review
thay đổi | -12 | Tồn kho giảm 12 thùng. | correct
货款 | 630 | 手套的货款一共多少元？ \n手套的数量是45盒，每盒14元，共计45×14=630元，不含运费。 | correct
货款 | 630 | 每盒14元，45盒共630元。 | correct
货款 | 14 | 每盒14元，45盒共630元。 | wrong review
货款 | 630 | 货款是630元，加上运费20元是650元。 | correct review
箱 | 12 | 50-38=12（箱）\n答：还剩12箱。 | correct
箱 | 12 | 运走38箱后，还剩十二箱。 | correct
箱 | 12 | 还剩12箱。验算：12+38=50。 | correct
箱 | 12 | 剩下的不是12箱，而是22箱。 | wrong
thùng | 12 | Kho còn lại 50 - 38 = 12 thùng. | correct
thùng | 12 | Sau khi xuất 38 thùng, kho còn mười hai thùng. | correct
thùng | 12 | Kho còn 12 thùng. Thử lại: 12 + 38 = 50. | correct
thùng | 12 | Không phải 12 thùng mà là 22 thùng. | wrong
cost | 1250 | The order comes to $1,250.00 in total. | correct
cost | 1250 | Each unit is $25, so 50 units cost $1,250. | correct
cost | 1250 | The total is $1,250, including $50 for shipping. | correct
cost | 50 | The total is $1,250, including $50 for shipping. | wrong review
cost | 1250 | Answer: $1.25k | correct
cost | 1250 | Answer: €1,250 | wrong review
share | 20% | 8 of the 40 parts failed, which is 20%. | correct
share | 20% | Answer: 0.2% | wrong
share | 20% | 80% passed, so 20% failed. | correct
share | 80% | 80% passed, so 20% failed. | wrong
pump | B | I'd go with B, since the feed pump failed later. | correct
pump | B | A is tempting, but the answer is B. | correct
pump | B | B is tempting, but the answer is C. | wrong
pump | B | It can't be B. | wrong no_answer
pump | B | The coolant pump failed first, followed by the feed pump. | correct review
pump | B | The feed pump failed before the coolant pump. | wrong review
pump | B | Answer: B or C | wrong
pump | B | Answer: **(B)** the coolant pump ✅ | correct
pump | B | 我认为应该选B。 | correct
pump | B | Tôi chọn phương án B. | correct
stop | yes | Yes, it did. No other line stopped. | correct
stop | yes | Yes and no. | wrong
stop | no | No, it kept running. | correct
stop | no | No doubt, it stopped. | wrong review
stop | yes | Absolutely! It stopped at noon. | correct review
stop | no | Absolutely not. | correct
stop | no | Not at all, it ran all day. | correct
stop | yes | Line 3 did stop on Tuesday. | correct
stop | no | Line 3 did not stop on Tuesday. | correct
stop | yes | Yes? No, it kept running. | wrong review
stop | yes | Sure! Let me check the log. Line 3 kept running. | wrong review
停机 | 是 | 是的，周二停机了。 | correct
停机 | 否 | 没有，周二正常运行。 | correct
停机 | 是 | 不是，它没有停机。 | wrong
dừng | có | Có, dây chuyền 3 đã dừng. | correct
dừng | không | Dạ không, dây chuyền vẫn chạy. | correct
due | 2027-03-05 | It's due on Friday, March 5th, 2027. | correct
due | 2027-03-05 | The last change was on 5 March 2027, so the next is due on 5 June 2027. | wrong
due | 2027-03-05 | It was moved from March 5, 2027 to March 12, 2027. | wrong review
due | 2027-03-12 | It was moved from March 5, 2027 to March 12, 2027. | correct
due | 2027-03-05 | It is no longer due on March 5, 2027. | wrong
due | 2027-03-05 | Answer: the day after March 5, 2027 | wrong review
due | 05/03/2027 | Answer: 05/03/2027 | correct
due | 05/03/2027 | Answer: 5/3/2027 | correct
due | 05/03/2027 | Answer: March 5, 2027 | review
due | 05/03/2027 | Answer: 2027-05-03 | review
due | 05/03/2027 | Answer: 03/05/2027 | review
due | 05/03/2027 | Answer: June 9, 2027 | wrong
restart | 13:00 | It stopped at 11:00 and restarted at 1 p.m. | correct review
restart | 13:00 | It did not restart until 13:00. | correct
restart | 13:00 | It was planned for 13:00 but restarted at 14:00. | wrong review
restart | 13:00 | Answer: 1 am | wrong
colours | red, green | Sure! We have:\n- Green\n- Red | correct
colours | red, green | Red is in stock, but green is not. | wrong review
colours | red, green | Answer: red, green and blue | wrong
order | WO-0042 | It's covered by WO-0042. | correct
order | WO-0042 | It's covered by WO-0043, which replaces WO-0042. | wrong review
json | {"count": 3} | Sure! Here you go:\n```json\n{"count": 3}\n```\nAnything else? | correct
json | {"count": 3} | {"count": 4} | wrong
手套 | 630 | 手套的货款一共多少元？ \n手套的数量是45盒，每盒14元，共计45×14=630元，不含运费。 | correct
手套 | 14 | 手套的数量是45盒，每盒14元，共计45×14=630元，不含运费。 | wrong review
who | Mara Lind | Nobody signed it except Mara Lind. | correct
who | Mara Lind | Apart from Mara Lind, nobody signed it. | correct review
who | Mara Lind | Everyone except Mara Lind signed it. | wrong
which pump | feed pump | The coolant pump failed because the feed was low. | wrong review
either | bearing | Which failed first, the belt or the bearing? The bearing. | correct
either | belt | Which failed first, the belt or the bearing? The bearing. | wrong
left | 12 | After using 38, 12 are left. | correct
left | 12 | After subtracting 38 to get 12, we are done. | correct review
left | 12 | The stock fell by 38, leaving 12 filters. | correct
hours | 6 | That is a loss of 6 machine-hours. | correct
cost | 25 | It is $25 each, or $1,250 in all. | wrong review
refused | Mara Lind | Mara Lind refused to sign. | correct
engineer | Mara Lind | The log shows that Lind signed it. | correct
engineer | Mara Lind | The log shows that Erik Lind signed it. | wrong review
who | Mara Lind | It was not Tomas but the supervisor, Mara Lind. | correct
who | Mara Lind | It was not the manager, it was Mara Lind. | correct
who | Mara Lind | Not surprisingly, Mara Lind. | correct
older | yes | Line 4 is older than line 3. | wrong review
older | yes | Is line 3 older than line 4? | review no_answer
river | River Trent | The plant stands on the bank of the Trent. | correct
river | River Trent | The plant stands on the bank of the Severn. | wrong
nationality | Argentina | The driver is Argentine. | correct
nationality | France | She is French. | correct
nationality | Austria | She is Australian. | wrong review
nationality | Niger | She is Nigerian. | wrong review
curious | He aged backwards | He ages backward. | correct
curious | haemophilia | He had hemophilia. | correct
city | Dsseldorf | It is in Düsseldorf. | correct
city | Malm | It is in Malmö. | wrong review
part | drive belt | The part, also called the V-belt or drive belt, was replaced. | correct
"""


@pytest.mark.parametrize(("question_name", "expected", "reply", "acceptable_outcomes"), parse_table(CASES))
def test_verbose_reply_has_acceptable_outcome(question_name, expected, reply, acceptable_outcomes):
    fields = {"type": DECLARED_TYPES[question_name]} if question_name in DECLARED_TYPES else {}
    assert get_outcome(QUESTIONS[question_name], expected, reply, **fields) in acceptable_outcomes.split()


@pytest.mark.parametrize("answer_type", ["number", "text"])
def test_repeated_question_is_not_an_answer_candidate(answer_type):
    reply = "手套的货款一共多少元？ \n手套的数量是45盒，每盒14元，共计45×14=630元，不含运费。"
    assert get_outcome(QUESTIONS["货款"], "630", reply, type=answer_type) == "correct"
