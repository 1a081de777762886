from argparse import Namespace

from tqdm import tqdm

from sushi_bridge.check.calls import Target
from sushi_bridge.check.service import check_service
from sushi_bridge.cli import Unusable
from sushi_bridge.cli.inputs import check_url
from sushi_bridge.cli.outcomes import show
from sushi_bridge.model.months import Month
from sushi_bridge.model.text import clean
from sushi_bridge.model.times import utc_today


def run(options: Namespace) -> int:
    today = utc_today()
    month = Month.read(options.month)
    if options.month and not (month and Month(2002, 1) <= month < Month.of(today)):
        raise Unusable("--month: expected yyyy-mm, from 2002 on, of a month that has ended")
    if not options.timeout:
        raise Unusable("--timeout: expected a number of seconds above 0")
    if not clean(options.customer_id):
        raise Unusable("--customer-id: expected the ID that the provider issued")
    url = options.url.strip()
    check_url(url, "URL", allow_http=options.allow_http)
    target = Target(
        url,
        customer_id=clean(options.customer_id),
        requestor_id=clean(options.requestor_id),
        api_key=clean(options.api_key),
        platform=clean(options.platform),
        pause=options.pause,
        timeout=options.timeout,
        patience=options.patience,
        allow_http=options.allow_http,
    )
    with tqdm(bar_format="Checking: {n} done [{elapsed}]", disable=None, leave=False, mininterval=0) as bar:
        outcome = check_service(
            target, today, options.release or "", clean(options.report), month, lambda _: bar.update()
        )
    return show(outcome, options)
