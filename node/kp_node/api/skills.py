"""The skills that an agent may see: those installed, and its own that wait for the operator."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from kp_node.api.bodies import SkillPost
from kp_node.api.entries import json_response
from kp_node.api.guard import caller_of
from kp_node.api.queries import SkillSearch, split_commas
from kp_node.api.routing import JsonRoute
from kp_node.home import Home
from kp_node.skills import inbox
from kp_node.store import posted_skills
from kp_node.store.posted_skills import PostedSkill
from kp_node.store.skills import InstalledSkill
from kp_proto.errors import NotFoundError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.skill_md import Skill, parse_skill, skill_name_of, skill_reference

Shown = dict[str, Any]


def router(home: Home) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/skills", status_code=201)
    async def post_skill(request: Request, sent: SkillPost) -> Response:
        """Offer a SKILL.md, which changes nothing until the operator approves it. Answers `{id, data}`."""
        agent = caller_of(request).agent
        shown = await asyncio.to_thread(
            lambda: _pending(inbox.post(home.db, agent, sent.skill_md_content, sent.visibility))
        )
        return json_response(201, id=shown["id"], data=shown)

    @router.get("/v1/skills")
    def search_skills(request: Request, wanted: Annotated[SkillSearch, Query()]) -> Response:
        """List skills by the words in their name, description and tags: `{data, total, offset, limit}`."""
        visible = [
            *map(_installed, home.skills().installed.values()),
            *map(_pending, posted_skills.pending(home.db, caller_of(request).agent)),
        ]
        found = [skill for skill in visible if _matches(skill, wanted)]
        page = found[wanted.offset :][: wanted.page_size]
        return json_response(data=page, total=len(found), offset=wanted.offset, limit=wanted.page_size)

    @router.get("/v1/skills/{skill_id:path}")
    def get_skill(request: Request, skill_id: str) -> Response:
        """Answers `{data}`: an installed skill by its name or id, or one of yours that waits by its id."""
        if installed := home.skills().installed.get(skill_name_of(skill_id)):
            return json_response(data=_installed(installed))
        for shown in map(_pending, reversed(posted_skills.pending(home.db, caller_of(request).agent))):
            if shown["id"] == skill_id:
                return json_response(data=shown)
        raise NotFoundError("no skill has this name or id")

    return router


def _installed(installed: InstalledSkill) -> Shown:
    return _described(installed.skill, installed.text) | {
        "status": "installed",
        "quality_score": 1.0,
        "knowledge_capture": installed.skill.kp.knowledge_capture,
        "privacy_level": installed.policy.privacy_level,
        "visibility": installed.policy.visibility,
    }


def _pending(posted: PostedSkill) -> Shown:
    return _described(parse_skill(posted.text), posted.text) | {
        "status": "pending",
        "quality_score": 0.0,
        "knowledge_capture": False,
        "privacy_level": PrivacyLevel.PRIVATE,
        "visibility": Visibility.PRIVATE,
        "created_at": posted.posted_at,
        "updated_at": posted.posted_at,
    }


def _described(skill: Skill, text: str) -> Shown:
    return {
        "id": skill_reference(skill.name, skill.version),
        "name": skill.name,
        "description": skill.description,
        "version": skill.version,
        "tags": skill.tags,
        "domain": skill.kp.domain,
        "content": text,
    }


def _matches(skill: Shown, wanted: SkillSearch) -> bool:
    text = " ".join([skill["name"], skill["description"], *skill["tags"]]).casefold()
    tags = split_commas(wanted.tags)
    return (
        all(word in text for word in wanted.q.casefold().split())
        and (not wanted.domain or wanted.domain == skill["domain"])
        and (not tags or any(tag in skill["tags"] for tag in tags))
        and skill["quality_score"] >= (wanted.min_quality or 0)
    )
