"""One agent in each real framework, driven by a scripted model. None of them touches a network."""

import asyncio
import json
import os
from itertools import count
from types import SimpleNamespace

import httpx2

os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGSMITH_TRACING_V2="false",
    LANGCHAIN_TRACING_V2="false",
    PYDANTIC_AI_NO_BANNER="1",
)

SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
_numbers = count()


class Scripted:
    """`say` runs one turn. In its script a text is an answer, and a pair is a tool and its arguments."""

    def __init__(self, tools, skill, streams=False, answer_type=None, **options):
        self.answer_type = answer_type
        self.tools, self.streams, self.shown, self.ran, self.history = tools, streams, [], [], []
        self.build(skill, options)

    def say(self, text, *script):
        self.script = list(script)
        answer = self.turn(text)
        assert not self.script
        return answer

    def next_move(self, shown):
        """A text, or a call's id, name and arguments."""
        self.shown.append(list(shown))
        if isinstance(move := self.script.pop(0), Exception):
            raise move
        return move if isinstance(move, str) else (f"call_{next(_numbers)}", *move)

    def function(self, name):
        def run():
            self.ran.append(name)
            return f"{name} done"

        return run


class PydanticAI(Scripted):
    def build(self, skill, options):
        from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, Tool, ToolCallPart
        from pydantic_ai.models.function import DeltaToolCall, FunctionModel

        from kp_node.client.pydantic_ai import ToolAdvice

        def model(_, info):
            move = self.next_move(tool.name for tool in info.function_tools)
            part = TextPart(move) if isinstance(move, str) else ToolCallPart(move[1], move[2], move[0])
            return ModelResponse(
                [part], usage=RequestUsage(input_tokens=100, output_tokens=7, cache_read_tokens=40)
            )

        async def stream(_, info):
            move = self.next_move(tool.name for tool in info.function_tools)
            yield (
                move
                if isinstance(move, str)
                else {0: DeltaToolCall(move[1], json.dumps(move[2]), tool_call_id=move[0])}
            )

        tools = [Tool(self.function(name), name=name, description=text) for name, text in self.tools.items()]
        scripted = FunctionModel(model, stream_function=stream)
        self.agent = Agent(
            scripted,
            output_type=self.answer_type or str,
            tools=tools,
            capabilities=[ToolAdvice(skill, **options)],
        )

    def turn(self, text):
        async def run():
            if not self.streams:
                result = await self.agent.run(text, message_history=self.history)
                return result.output, result.all_messages()
            async with self.agent.run_stream(text, message_history=self.history) as result:
                return await result.get_output(), result.all_messages()

        answer, self.history = asyncio.run(run())
        return answer


class LangChain(Scripted):
    def build(self, skill, options):
        from langchain.agents import create_agent
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult
        from langchain_core.tools import StructuredTool

        from kp_node.client.langchain import ToolAdviceMiddleware

        next_move = self.next_move
        usage = {
            "input_tokens": 100,
            "output_tokens": 7,
            "total_tokens": 107,
            "input_token_details": {"cache_read": 40},
        }

        class Model(BaseChatModel):
            _llm_type = "scripted"

            def bind_tools(self, tools, **_):
                return self.bind(names=[tool.name for tool in tools])

            def _generate(self, messages, stop=None, run_manager=None, names=()):
                move = next_move(names)
                calls = (
                    [] if isinstance(move, str) else [dict(zip(("id", "name", "args"), move, strict=True))]
                )
                reply = AIMessage("" if calls else move, tool_calls=calls, usage_metadata=usage)
                return ChatResult(generations=[ChatGeneration(message=reply)])

        tools = [
            StructuredTool.from_function(self.function(name), name=name, description=text)
            for name, text in self.tools.items()
        ]
        self.agent = create_agent(
            Model(),
            tools,
            response_format=self.answer_type,
            middleware=[ToolAdviceMiddleware(skill, **options)],
        )

    def turn(self, text):
        async def stream(state):
            return [each async for each in self.agent.astream(state, stream_mode="values")][-1]

        state = {"messages": [*self.history, {"role": "user", "content": text}]}
        self.history = (asyncio.run(stream(state)) if self.streams else self.agent.invoke(state))["messages"]
        return self.history[-1].text


class OpenAIAgents(Scripted):
    def build(self, skill, options):
        from agents import Agent, Usage, function_tool, set_tracing_disabled, testing

        from kp_node.client.openai_agents import with_tool_advice

        def respond(call):
            if isinstance(move := self.next_move(tool.name for tool in call.tools), str):
                output = testing.assistant_message(move)
            else:
                output = testing.function_call(move[1], move[2], call_id=move[0])
            usage = Usage(requests=1, input_tokens=100, output_tokens=7)
            usage.input_tokens_details.cached_tokens = 40
            return testing.ModelStep([output], usage, f"resp_{next(_numbers)}")

        set_tracing_disabled(True)
        model = testing.ScriptedModel([testing.ModelStep.respond(respond) for _ in range(20)])
        tools = [
            function_tool(self.function(name), name_override=name, description_override=text)
            for name, text in self.tools.items()
        ]
        provider = SimpleNamespace(get_model={"scripted": model}.get)
        agent = Agent("support", model="scripted" if self.streams else model, tools=tools)
        self.agent = with_tool_advice(agent, skill, provider, **options)

    def turn(self, text):
        from agents import Runner

        async def run(items):
            if not self.streams:
                return await Runner.run(self.agent, items)
            result = Runner.run_streamed(self.agent, items)
            async for _ in result.stream_events():
                pass
            return result

        result = asyncio.run(run([*self.history, {"role": "user", "content": text}]))
        self.history = result.to_input_list()
        return result.final_output


class _OwnLoop(Scripted):
    """A provider's real client over a transport that answers for it. `streams` selects the async one."""

    def wrap(self, clients, method, skill, options):
        from kp_node.client import with_tool_advice

        def answer(request):
            self.sent = json.loads(request.content)
            move = self.next_move(tool.get("function", tool)["name"] for tool in self.sent["tools"])
            return httpx2.Response(200, json={"id": f"resp_{next(_numbers)}"} | self.answer(move))

        http = (httpx2.AsyncClient if self.streams else httpx2.Client)(transport=httpx2.MockTransport(answer))
        client = clients[self.streams](
            api_key="test", base_url="http://model.invalid", http_client=http, max_retries=0
        )
        create = with_tool_advice(method(client), skill, **options)
        self.create = (lambda **arguments: asyncio.run(create(**arguments))) if self.streams else create


class OpenAIChat(_OwnLoop):
    def build(self, skill, options):
        from openai import AsyncOpenAI, OpenAI

        self.wrap((OpenAI, AsyncOpenAI), lambda client: client.chat.completions.create, skill, options)

    def answer(self, move):
        message = {"role": "assistant", "content": move}
        if not isinstance(move, str):
            call = {
                "id": move[0],
                "type": "function",
                "function": {"name": move[1], "arguments": json.dumps(move[2])},
            }
            message |= {"content": None, "tool_calls": [call]}
        usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 40}}
        return {"choices": [{"message": message}], "usage": usage}

    def turn(self, text):
        tools = [
            {"type": "function", "function": {"name": name, "description": about, "parameters": SCHEMA}}
            for name, about in self.tools.items()
        ]
        self.history.append({"role": "user", "content": text})
        for _ in range(20):
            reply = self.create(model="scripted", messages=self.history, tools=tools).choices[0].message
            self.history.append(reply)
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                result = self.function(call.function.name)()
                self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return reply.content


class OpenAIResponses(_OwnLoop):
    """The provider keeps the history."""

    previous = None

    def build(self, skill, options):
        from openai import AsyncOpenAI, OpenAI

        self.wrap((OpenAI, AsyncOpenAI), lambda client: client.responses.create, skill, options)

    def answer(self, move):
        if isinstance(move, str):
            item = {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": move}],
            }
        else:
            item = {
                "type": "function_call",
                "call_id": move[0],
                "name": move[1],
                "arguments": json.dumps(move[2]),
            }
        usage = {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 40}}
        return {"output": [item], "usage": usage}

    def turn(self, text):
        tools = [
            {"type": "function", "name": name, "description": about, "parameters": SCHEMA}
            for name, about in self.tools.items()
        ]
        new = text
        while new:
            response = self.create(
                model="scripted", input=new, tools=tools, previous_response_id=self.previous
            )
            self.previous = response.id
            new = [
                {
                    "type": "function_call_output",
                    "call_id": item.call_id,
                    "output": self.function(item.name)(),
                }
                for item in response.output
                if item.type == "function_call"
            ]
        return response.output_text


class Anthropic(_OwnLoop):
    def build(self, skill, options):
        import anthropic

        self.wrap(
            (anthropic.Anthropic, anthropic.AsyncAnthropic),
            lambda client: client.messages.create,
            skill,
            options,
        )

    def answer(self, move):
        if isinstance(move, str):
            block = {"type": "text", "text": move}
        else:
            block = {"type": "tool_use", "id": move[0], "name": move[1], "input": move[2]}
        usage = {"input_tokens": 60, "output_tokens": 7, "cache_read_input_tokens": 40}
        return {"type": "message", "role": "assistant", "content": [block], "usage": usage}

    def turn(self, text):
        tools = [
            {"name": name, "description": about, "input_schema": SCHEMA} for name, about in self.tools.items()
        ]
        tools[-1]["cache_control"] = {"type": "ephemeral"}
        new = text
        while new:
            self.history.append({"role": "user", "content": new})
            blocks = self.create(model="scripted", max_tokens=99, messages=self.history, tools=tools).content
            assert [tool for tool in self.sent["tools"] if "cache_control" in tool] == self.sent["tools"][-1:]
            self.history.append({"role": "assistant", "content": blocks})
            new = [
                {"type": "tool_result", "tool_use_id": block.id, "content": self.function(block.name)()}
                for block in blocks
                if block.type == "tool_use"
            ]
        return blocks[0].text


FRAMEWORKS = (PydanticAI, LangChain, OpenAIAgents, OpenAIChat, OpenAIResponses, Anthropic)
