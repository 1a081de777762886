import time
from argparse import Namespace
from datetime import UTC, datetime
from tempfile import TemporaryDirectory

from sushi_bridge import config
from sushi_bridge.bridge import Bridge
from sushi_bridge.cli.fetch import fetch
from sushi_bridge.cli.running import start_service
from sushi_bridge.cli.serve import gateway
from sushi_bridge.mock.app import create_mock
from sushi_bridge.model.months import Month
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.web.server import Server


def run(options: Namespace) -> int:
    with Server(create_mock(), "127.0.0.1", 0, threads=4).in_background() as mock_url, TemporaryDirectory() as state:
        api = f"{mock_url}/counter"
        providers = {
            "demo": config.Provider(api, min_interval_seconds=0),
            "demo-r5": config.Provider(api, release="5", min_interval_seconds=0),
        }
        settings = config.Config(providers, config.Server(state_dir=state))
        with Bridge(lambda: settings) as bridge, gateway(bridge, "127.0.0.1", options.port).in_background() as url:
            last = Month.of(datetime.now(UTC).date()).plus(-2)
            begin, end = str(last.plus(-2)), str(last)
            print(f"JR1 for {begin} to {end}: zeep asks the gateway in SOAP, which asks a mock COUNTER 5.1 API.\n")
            status = fetch(f"{url}/sushi/demo", ReportRequest("JR1", "4", begin, end, "demo"))
            if options.once or status:
                return status
            ask = f"sushi-bridge fetch {url}/sushi/demo --begin {begin} --end {end}"
            print(
                f"\nSOAP endpoint   {url}/sushi/demo   (from Release 5: {url}/sushi/demo-r5)\n"
                f"Its WSDL        {url}/sushi/demo?wsdl\n"
                f"The JSON behind {api}/r51/reports/tr?customer_id=demo&begin_date={begin}&end_date={end}\n"
                f"\nTry, in another terminal (in a checkout, `python3 run.py` stands for `sushi-bridge`):\n"
                f"  {ask} --report DB1 --customer-id demo\n"
                f"  {ask} --report JR1 --customer-id exception-2010\n"
                f"\nCtrl+C stops.",
                flush=True,
            )
            start_service()
            try:
                while True:
                    time.sleep(3600)
            except KeyboardInterrupt:
                return 0
