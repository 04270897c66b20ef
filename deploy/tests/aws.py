"""STS and DynamoDB, from moto, with a record of what they were asked."""

import json
import re

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug import Request, Response


class Aws:
    def __init__(self):
        self.services = {name: create_backend_app(name) for name in ["sts", "dynamodb"]}
        self.assumed, self.access_keys = [], set()
        # The name of an error to answer DynamoDB's requests with.
        self.fault = None

    @Request.application
    def __call__(self, request):
        body = request.get_data()
        if "X-Amz-Target" in request.headers:
            self.access_keys.add(re.search("Credential=([^/]+)", request.headers["Authorization"])[1])
            if self.fault:
                return Response(json.dumps({"__type": f"com.amazonaws.dynamodb.v20120810#{self.fault}"}), 400)
        else:
            self.assumed.append(request.form.to_dict())
        service = self.services["dynamodb" if "X-Amz-Target" in request.headers else "sts"]
        return service.test_client().post("/", data=body, headers=dict(request.headers))
