"""Words reduced to what a model can tell apart: "fetch" and "retrieve" are one, and "simply" is nothing."""

import re

from registry.policy.text.words import stem_of, words_of

_SYNONYMS = {
    "get": "get fetch retrieve read show view return obtain load display 获取 读取 查看 取得",
    "search": "search find query lookup look locate 搜索 查找 查询 检索 検索",
    "create": "create add insert make new 创建 新建 添加 新增 作成",
    "update": "update save submit store write put set edit modify change patch persist 保存 提交 更新 修改 编辑",
    "delete": "delete remove erase destroy drop 删除 移除 削除",
    "list": "list enumerate 列出",
}
_FILLER = (
    "tool function use allow let lets enable specific specified given particular existing certain provided simply just "
    "information info data detail api endpoint operation system up s"
)
_VERBS = {stem_of(word): verb for verb, words in _SYNONYMS.items() for word in words.split()}
_EMPTY = frozenset(map(stem_of, _FILLER.split()))
_UNSPACED_VERB = re.compile("|".join(word for word in _VERBS if not word.isascii()))
VERBS = frozenset(_SYNONYMS)


def meanings_of(text: str) -> list[str]:
    """In order, each once."""
    stems = map(stem_of, words_of(_UNSPACED_VERB.sub(r" \g<0> ", text)))
    return list(dict.fromkeys(_VERBS.get(stem, stem) for stem in stems if stem not in _EMPTY))
