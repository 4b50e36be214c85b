"""The five bugs that canitrace exists to show, through the command line, REST and the pages."""

import html

from tests.support.processes import EXAMPLES, canitrace, results_of, serving
from tests.support.releases import ENVIRONMENTS, spec_for

TRANSFORMERS = {
    "2.1.2": "4.37.2",
    "2.2.2": "4.37.2",
    "2.3.1": "4.44.2",
    "2.7.1": "4.57.3",
    "2.8.0": "4.57.3",
    "2.16.0": "5.27.1",
}
# torch, case, backend, verdict, part of the summary
TABLE = [
    ("2.8.0", "qwen3_hf_tracer", "hf_fx", "fail", "'Tensor' object has no attribute 'get'"),
    ("2.16.0", "qwen3_hf_tracer", "hf_fx", "unavailable", ""),
    ("2.8.0", "qwen3_hf_tracer", "dynamo", "pass", ""),
    ("2.16.0", "qwen3_hf_tracer", "dynamo", "pass", ""),
    ("2.3.1", "tensor_hasattr_custom", "inductor", "fail", "hasattr TensorVariable marker"),
    ("2.3.1", "tensor_hasattr_custom", "dynamo", "fail", "hasattr TensorVariable marker"),
    ("2.7.1", "tensor_hasattr_custom", "dynamo", "pass", ""),
    ("2.8.0", "tensor_hasattr_custom", "dynamo", "pass", ""),
    ("2.8.0", "tensor_hasattr_custom", "export", "wrong", ""),
    ("2.7.1", "jagged_offsets", "jit_script", "fail", "no attribute or method 'offsets'"),
    ("2.7.1", "jagged_offsets", "jit_trace", "fail", "observable data dependence"),
    ("2.16.0", "jagged_offsets", "jit_trace", "unavailable", ""),
    ("2.3.1", "tensor_hasattr_size", "dynamo", "fail", ""),
    ("2.7.1", "tensor_hasattr_size", "dynamo", "wrong", ""),
    ("2.8.0", "tensor_hasattr_size", "dynamo", "pass", ""),
    ("2.1.2", "bert_tokenizer_kwargs", "pre_autograd", "pass", ""),
    ("2.2.2", "bert_tokenizer_kwargs", "pre_autograd", "fail", "IndexError"),
    ("2.8.0", "bert_tokenizer_kwargs", "pre_autograd", "unavailable", ""),
    ("2.8.0", "report_qwen3_tracer", "as_written", "fail", "'Tensor' object has no attribute 'get'"),
    ("2.3.1", "report_hasattr_custom", "as_written", "fail", "hasattr TensorVariable marker"),
    ("2.7.1", "report_jagged_offsets", "as_written", "fail", "no attribute or method 'offsets'"),
    ("2.7.1", "report_hasattr_size", "as_written", "wrong", "(line 15)"),
    ("2.1.2", "report_bert_kwargs", "as_written", "pass", ""),
    ("2.2.2", "report_bert_kwargs", "as_written", "fail", "IndexError"),
]


def cases_on(release):
    cases = {}
    for torch, case, backend, verdict, words in TABLE:
        if torch == release:
            cases.setdefault(case, {})[backend] = (verdict, words)
    assert cases
    return cases


def assert_as_measured(results, expected, release):
    assert {result["backend"]: result["verdict"] for result in results} == {b: v for b, (v, _) in expected.items()}
    for result in results:
        assert expected[result["backend"]][1] in result["summary"]
        assert (result["torch"].partition("+")[0], result["transformers"]) == (release, TRANSFORMERS[release])
        assert not result["reused"]


def test_through_the_command_line(release, tmp_path):
    for case, expected in cases_on(release).items():
        arguments = [EXAMPLES / f"{case}.py", "--env", spec_for(release), "--backend", ",".join(expected), "--json"]
        finished = canitrace("check", *arguments, home=tmp_path, environments_dir=ENVIRONMENTS)
        assert_as_measured(results_of(finished), expected, release)
        verdicts = {verdict for verdict, _ in expected.values()}
        assert finished.returncode == (1 if verdicts & {"fail", "wrong"} else 0 if "pass" in verdicts else 3)


def test_through_rest_and_on_the_pages(release, tmp_path):
    with serving(tmp_path, environments_dir=ENVIRONMENTS, slots=1) as server:
        for case, expected in cases_on(release).items():
            model = {"name": case, "script": (EXAMPLES / f"{case}.py").read_text()}
            job_id = server.submit(models=[model], environments=[spec_for(release)], backends=list(expected))
            results = server.finished_results(job_id)
            assert_as_measured(results, expected, release)
            for result in results:
                link = f'/results/{result["id"]}"'
                assert link in server.client.get("/", params={"backend": result["backend"]}).text
                assert link in server.client.get(f"/jobs/{job_id}").text
                page = html.unescape(server.client.get(f"/results/{result['id']}").text)
                assert result["verdict"] in page
                assert expected[result["backend"]][1] in page
