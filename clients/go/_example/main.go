// Stocks a shop, sells out, and lists the orders, on a `leadkey dev` of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"leadkey"
	"leadkey/leadkeytest"

	shopv1 "example/shop/v1"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dev, err := leadkeytest.Start("shop/v1/shop.proto")
	if err != nil {
		return err
	}
	defer dev.Close()
	token, err := dev.Token(leadkeytest.Identity{Tenant: "acme", Subject: "ada"})
	if err != nil {
		return err
	}
	client, err := leadkey.NewClient(leadkey.Config{Address: dev.Address})
	if err != nil {
		return err
	}
	defer client.Close()
	shop := shopv1.NewShopClient(client.Caller(token))

	anvil := &shopv1.Product{Sku: "A1", Name: "Anvil", Stock: 3}
	if _, err := shop.CreateProduct(ctx, &shopv1.CreateProductRequest{Product: anvil}); err != nil {
		return err
	}
	order := &shopv1.Order{CustomerId: "ada", Lines: []*shopv1.Order_Line{{Sku: "A1", Quantity: 1}}}
	for range 4 {
		// Each call gets an idempotency key of its own, so it is safe to retry.
		_, err := shop.PlaceOrder(ctx, &shopv1.PlaceOrderRequest{Order: order})
		if soldOut := leadkey.Reason("OUT_OF_STOCK"); errors.Is(err, soldOut) {
			fmt.Println("refused:", soldOut)
			break
		} else if err != nil {
			return err
		}
		product, err := shop.GetProduct(ctx, &shopv1.GetProductRequest{Sku: "A1"})
		if err != nil {
			return err
		}
		fmt.Println("in stock:", product.Stock)
	}

	for page, err := range leadkey.Pages(ctx, shop.ListOrders, &shopv1.ListOrdersRequest{CustomerId: "ada", PageSize: 2}) {
		if err != nil {
			return err
		}
		fmt.Println("orders on this page:", len(page.Orders))
	}
	return nil
}
