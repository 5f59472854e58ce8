"""Words reduced to what a model can tell apart: "fetch", "retrieve" and "获取" are one, and "simply" is nothing."""

import re
from functools import lru_cache

from registry.policy.text.words import is_unspaced, plain, stem_of, words_of

_ENGLISH = {
    "get": "get fetch retrieve read show view return obtain load display download extract",
    "search": "search find query lookup look locate",
    "create": "create add insert make new",
    "update": "update save submit store write put set edit modify change patch persist",
    "delete": "delete remove erase destroy drop",
    "list": "list enumerate",
}
# Chinese, Japanese, Korean, Thai; Russian, Arabic; German, French, Spanish, Portuguese.
_TRANSLATED = {
    "get": "获取 獲取 读取 讀取 查看 返回 取得 조회 ดึง แสดง "
    "получить получение возвращает вернуть показать показывает прочитать جلب عرض "
    "liefert abrufen récupérer récupère obtenir obtener obtiene obter obtém",
    "search": "搜索 搜尋 查找 查询 查詢 检索 検索 검색 ค้นหา найти находит поиск искать ищет بحث "
    "suchen sucht rechercher buscar busca pesquisar",
    "create": "创建 創建 新建 添加 新增 作成 追加 생성 추가 สร้าง เพิ่ม "
    "создать создаёт создание добавить добавляет добавление إنشاء إضافة "
    "erstellen erstellt créer crée ajouter crear añadir criar adicionar",
    "update": "保存 儲存 暂存 提交 更新 修改 编辑 編輯 編集 提出 수정 저장 제출 แก้ไข บันทึก "
    "обновить обновляет обновление изменить изменяет редактировать сохранить сохраняет сохранение تحديث تعديل حفظ "
    "aktualisieren aktualisiert speichern speichert enregistrer actualizar actualiza guardar atualizar salvar",
    "delete": "删除 刪除 移除 削除 삭제 ลบ удалить удаляет удаление حذف "
    "löschen löscht supprimer supprime eliminar elimina borrar excluir",
    "list": "列出 列表 一覧 목록 список перечислить قائمة auflisten listar",
}
# These mean more than the common verb, so they stay words of their own.
_NARROWER = {
    "get": "check count describe inspect export analyze compare validate verify preview open calculate "
    "检查 统计 导出 分析 提取 计算 проверить проверяет экспорт анализ",
    "create": "append upload import generate post send push publish reply attach register copy clone duplicate fork "
    "上传 导入 生成 发送 发布 复制 отправить отправляет опубликовать скопировать",
    "update": "replace rename move assign apply mark format configure convert merge close complete transition resolve "
    "approve link fill enable disable start stop resize reorder dismiss "
    "设置 替换 移动 合并 关闭 заменить переименовать переместить назначить закрыть",
    "delete": "clear cancel purge revoke del pop 清空 清除 取消 撤销 очистить отменить",
}
_FILLER = (
    "tool function use allow let lets enable specific specified given particular existing certain provided simply just "
    "information info data detail api endpoint operation system up s "
    "инструмент функция позволяет указанный заданный существующий информация данные операция "
    "工具 接口 功能 用于 指定 一个 某个 信息 数据 详情 详细 操作 的 ツール 情報 します する を の 정보 합니다 ข้อมูล "
    "der das des dem den ein eine einen eines le la les un une du de el los las una del"
)


def _by_stem(verbs: dict[str, str]) -> dict[str, str]:
    return {stem_of(word): verb for verb, words in verbs.items() for word in plain(words).split()}


_FOREIGN_VERBS = _by_stem(_TRANSLATED)
_VERBS = _FOREIGN_VERBS | _by_stem(_ENGLISH)
_EMPTY = frozenset(map(stem_of, plain(_FILLER).split()))
_UNSPACED = re.compile(f"({'|'.join(sorted(filter(is_unspaced, [*_VERBS, *_EMPTY]), key=len, reverse=True))})")
VERBS = frozenset(_ENGLISH)
FAMILIES = _by_stem(_NARROWER) | {verb: verb for verb in VERBS}


def _words(text: str) -> list[str]:
    """In an unspaced script, the words that we know are cut out whole."""
    if text.isascii():
        return words_of(text)
    parts = _UNSPACED.split(plain(text))
    return [word for number, part in enumerate(parts) for word in ([part] if number % 2 else words_of(part))]


def with_english_verbs(text: str) -> list[str]:
    return [_FOREIGN_VERBS.get(stem_of(word), word) for word in _words(text)]


@lru_cache(maxsize=50_000)
def _meaning(word: str) -> str:
    stem = stem_of(word)
    return "" if stem in _EMPTY else _VERBS.get(stem, stem)


def meanings_of(text: str) -> list[str]:
    """In order, each once."""
    return list(filter(None, dict.fromkeys(map(_meaning, _words(text)))))
